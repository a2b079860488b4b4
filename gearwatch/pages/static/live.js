"use strict";

// Fetches this page again and changes only what differs, so that focus, scroll and zoom stay.
const REFRESH_MS = 2000;
const PATIENCE_MS = 8000;

function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if ("figure" in fresh.dataset) {
    shown.dataset.figure = fresh.dataset.figure;
    return;
  }
  if (shown.isEqualNode(fresh)) return;
  for (const { name } of [...shown.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  morphChildren(shown, fresh);
}

function morphChildren(shown, fresh) {
  const byId = new Map([...shown.children].filter((c) => c.id).map((c) => [c.id, c]));
  let next = shown.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const alike = next && !next.id && next.nodeName === wanted.nodeName;
    const kept = wanted.id ? byId.get(wanted.id) : alike && next;
    if (kept) morph(kept, wanted);
    if (kept && kept === next) next = next.nextSibling;
    else shown.insertBefore(kept || wanted, next);
  }
  while (next) {
    const stray = next;
    next = next.nextSibling;
    stray.remove();
  }
}

async function refresh() {
  try {
    const url = location.origin + location.pathname + location.search;
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const region of document.querySelectorAll("[data-live]")) {
      morph(region, page.getElementById(region.id));
    }
    document.title = page.title;
    document.body.classList.remove("cut-off");
    window.drawPlots?.();
  } catch {
    document.body.classList.add("cut-off");
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
