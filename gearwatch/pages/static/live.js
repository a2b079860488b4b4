"use strict";

// Fetches this page again and changes only what differs, so that focus, scroll and zoom stay.
const REFRESH_MS = 2000;
const PATIENCE_MS = 8000;
const NOTICE_MS = 15000;
const NO_ANSWER = "The dashboard does not answer, so this page is out of date.";
const REFUSALS = {
  401: "The token has changed, so this page is out of date. Load it again to give the new one.",
  404: "This has been removed from the dashboard, so this page is out of date.",
};

function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if ("figure" in fresh.dataset) {
    if (shown.dataset.figure === fresh.dataset.figure) return;
    shown.dataset.figure = fresh.dataset.figure;
    shown.querySelector(".still").replaceWith(fresh.querySelector(".still"));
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
  let status;
  try {
    const url = location.origin + location.pathname + location.search;
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    status = response.status;
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const region of document.querySelectorAll("[data-live]")) {
      morph(region, page.getElementById(region.id));
    }
    document.title = page.title;
    document.body.classList.remove("cut-off");
    window.drawPlots?.();
  } catch {
    document.getElementById("cut-off").textContent = REFUSALS[status] ?? NO_ANSWER;
    document.body.classList.add("cut-off");
  }
  if (status !== 401) setTimeout(refresh, REFRESH_MS); // each try would ask for the password
}

// A device answers an order a moment before it sends its new state.
const firstRefreshMs = document.querySelector(".passing") ? REFRESH_MS / 4 : REFRESH_MS;
if ("refresh" in document.currentScript.dataset) setTimeout(refresh, firstRefreshMs);

// Word of a failure stays until it is dismissed.
for (const notice of document.querySelectorAll(".passing")) {
  notice.querySelector("button").onclick = () => notice.remove();
  if (!notice.classList.contains("error")) setTimeout(() => notice.remove(), NOTICE_MS);
}
