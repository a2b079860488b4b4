"use strict";

// Draws each plot whose figure is new.
function drawPlots() {
  // On a touch screen, a drag has to scroll the page until the user picks the zoom tool.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };
  for (const element of document.querySelectorAll("[data-figure]")) {
    if (element.drawnFigure === element.dataset.figure) continue;
    element.drawnFigure = element.dataset.figure;
    const { data, layout } = JSON.parse(element.dataset.figure);
    Plotly.react(element, data, { ...layout, dragmode }, config);
  }
}

drawPlots();
