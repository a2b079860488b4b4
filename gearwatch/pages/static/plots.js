"use strict";

// Each plot comes as a still picture. Plotly takes its place, and adds zooming and hovering.
function drawPlots() {
  if (!window.Plotly) return;
  // On a touch screen, a drag has to scroll the page until the user picks the zoom tool.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };
  for (const element of document.querySelectorAll("[data-figure]")) {
    if (element.drawnFigure === element.dataset.figure) continue;
    const isNew = !element.drawnFigure;
    element.drawnFigure = element.dataset.figure;
    const { data, layout } = JSON.parse(element.dataset.figure);
    Plotly.react(element, data.map(withOtherUnit), { ...layout, dragmode }, config).then(() => {
      if (isNew) element.dispatchEvent(new Event("plotted", { bubbles: true }));
    });
  }
}

// Hovering gives both hertz and orders. Sending both would double the size of a page.
function withOtherUnit(trace) {
  if (!trace.meta?.other) return trace;
  const y = new Float32Array(Uint8Array.from(atob(trace.y.bdata), (c) => c.charCodeAt(0)).buffer);
  return { ...trace, y, customdata: y.map((_, place) => place * trace.dx * trace.meta.other) };
}

// Plotly takes a second to start, so a page of trends loads it only once a plot is pointed at.
function loadPlotly(event) {
  if (!event.target.closest("[data-figure]")) return;
  document.removeEventListener("pointermove", loadPlotly);
  document.removeEventListener("pointerdown", loadPlotly);
  const script = document.createElement("script");
  document.head.append(Object.assign(script, { src: "static/plotly.min.js", onload: drawPlots }));
}

if (window.Plotly) {
  drawPlots();
} else {
  document.addEventListener("pointermove", loadPlotly);
  document.addEventListener("pointerdown", loadPlotly);
}
