"use strict";

// A capture's page: cursors on the spectra, the samples of a zoomed waveform, and the label.
const HARMONICS = 20;
const SIDEBAND_PAIRS = 4;
const SNAP_SHARE = 0.006;

const fundamental = document.getElementById("fundamental");
const spacing = document.getElementById("spacing");
const spectra = new Map(); // each plot, with the shapes that it came with

function cursor(x, color, dash) {
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color, dash, width: 1 } };
}

function drawCursors() {
  const [first, step] = [fundamental.valueAsNumber, spacing.valueAsNumber];
  const cursors = [];
  for (let n = 1; first > 0 && n <= HARMONICS; n++) cursors.push(cursor(n * first, "#009e73", "solid"));
  for (let n = -SIDEBAND_PAIRS; first > 0 && step > 0 && n <= SIDEBAND_PAIRS; n++) {
    if (n) cursors.push(cursor(first + n * step, "#a0399b", "dash"));
  }
  for (const [plot, own] of spectra) Plotly.relayout(plot, { shapes: [...own, ...cursors] });
}

// An error in the first line grows with each harmonic, so a click goes to the top of its peak.
function peakNear(plot, x) {
  const { y, dx } = plot.data[0];
  const [left, right] = plot.layout.xaxis.range;
  const [middle, reach] = [Math.round(x / dx), Math.ceil((SNAP_SHARE * (right - left)) / dx)];
  let top = Math.min(middle, y.length - 1);
  for (let place = Math.max(0, middle - reach); place <= middle + reach; place++) {
    if (y[place] > y[top]) top = place;
  }
  const [before, here, after] = [y[top - 1], y[top], y[top + 1]];
  const isSummit = here >= before && here >= after;
  return (top + ((isSummit && (before - after) / (2 * (before - 2 * here + after))) || 0)) * dx;
}

function addCursors(plot) {
  spectra.set(plot, [...(plot.layout.shapes ?? [])]);
  plot.on("plotly_click", ({ points, event }) => {
    const x = peakNear(plot, points[0].x);
    if (event.shiftKey && fundamental.value) spacing.value = +Math.abs(x - fundamental.value).toPrecision(5);
    else fundamental.value = +x.toPrecision(6);
    drawCursors();
  });
}

function addSamples(plot, url) {
  let latest = 0;
  plot.on("plotly_relayout", async (change) => {
    if (!Object.keys(change).some((key) => key.startsWith("xaxis"))) return;
    const [from, to] = plot.layout.xaxis.range;
    const [own, span] = [++latest, plot.layout.xaxis.autorange ? "" : `&from=${from}&to=${to}`];
    const response = await fetch(new URL(url + span, location.origin + location.pathname));
    const trace = response.ok && (await response.json());
    if (trace && own === latest) Plotly.react(plot, [{ ...plot.data[0], ...trace }], plot.layout);
  });
}

document.addEventListener("plotted", ({ target: plot }) => {
  if (plot.layout.meta?.cursors) addCursors(plot);
  if (plot.layout.meta?.samples) addSamples(plot, plot.layout.meta.samples);
});
document.getElementById("cursors")?.addEventListener("input", drawCursors);

// The button says which label it will save.
document.getElementById("labelling")?.addEventListener("input", ({ target: field }) => {
  const button = field.form.querySelector("button");
  const [typed, proposal] = [field.value.trim(), button.value];
  button.textContent = typed || !proposal ? `Save ${typed}` : `Confirm ${proposal}`;
});
