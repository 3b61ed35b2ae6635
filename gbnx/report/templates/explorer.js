"use strict";

/* Connects the slider, the drawing, the node's view, What if? and the URL. */

const page = JSON.parse(getById("networks").textContent), slider = getById("threshold");
const viewer = new Viewer(getById("network"));
for (const root of document.querySelectorAll(".viewer:not(#network)")) new Viewer(root);
const nodeView = new NodeView(page.columns, page.relations, viewer);
const queryForm = new QueryForm(page.columns, () => (updateAnswers(), saveUrlState()));
const whatIf = new WhatIf(page.columns);
const hasSlider = page.stops.length > 1;
let currentStop;

/** Show the network at the slider's stop. */
function updateNetwork() {
  const [threshold, networkIndex] = page.stops[slider.value], indices = page.networks[networkIndex];
  const network = indices.regressions.map((k) => page.regressions[k]);
  const captions = indices.captions.map((k) => page.captions[k]);
  const alternatives = indices.alternatives.map((k) => {
    const alternative = page.alternatives[k], changes = new Map(alternative.changes);
    const replaceRegression = (regression, node) => page.regressions[changes.get(node)] ?? regression;
    return { ...alternative, network: alternative.changes && network.map(replaceRegression) };
  });
  const lines = new Map(captions.flatMap(([, arcs]) => arcs));
  const arcCountText = `${lines.size} arc${lines.size === 1 ? "" : "s"}`;
  const thresholdText = threshold === null ? "by default" : `at threshold ${threshold}`;
  const sourceText = `Answers come from ${page.modelName}${hasSlider && threshold !== null ? ` ${thresholdText}` : ""} (${arcCountText}).`;
  currentStop = { threshold, network, captions, alternatives, sourceText };
  getById("kept").textContent = slider.ariaValueText = `${threshold ?? "default"}: ${arcCountText}`;

  const hasArc = (tail, head) => network[head].terms.some(({ parent }) => parent === tail);
  for (const row of document.querySelectorAll("tr[data-link]")) {
    const [tail, head] = row.dataset.link.split(" ").map(Number);
    row.querySelector(".kept").textContent = hasArc(tail, head) ? "yes" : hasArc(head, tail) ? "reversed" : "";
  }
  for (const heading of document.querySelectorAll("th.kept")) heading.textContent = hasSlider ? `Kept ${thresholdText}` : "Kept";
  viewer.filterEdges(lines, captions.map(([equation]) => equation));
  updateAnswers();
}

function updateAnswers() {
  const sides = queryForm.readSides(currentStop.network);
  const [observed, intervened] = [0, 1].map((mode) => new Set(sides?.flatMap((side) => [...side[mode].keys()])));
  viewer.nodeElements.forEach((boxes, node) => {
    for (const box of boxes) box.classList.toggle("given", observed.has(node)), box.classList.toggle("do", intervened.has(node));
  });
  viewer.lines.forEach(([, head], line) => viewer.edgeElements[line].classList.toggle("cut", intervened.has(head)));
  whatIf.runQuery(currentStop.network, currentStop.alternatives, sides, currentStop.sourceText);
}

let urlTimer;

/** Write the state into the URL after a delay, since browsers limit how often that may change. */
function saveUrlState() {
  clearTimeout(urlTimer);
  urlTimer = setTimeout(() => {
    const parameters = new URLSearchParams(queryForm.toParameters());
    if (Number(slider.value) !== page.initialStop) parameters.append("threshold", currentStop.threshold ?? "default");
    if (viewer.selectedNode !== null) parameters.append("node", page.columns[viewer.selectedNode].name);
    if (String(parameters) || location.hash.includes("=")) history.replaceState(null, "", `#${parameters}`);
  }, 100);
}

/** Restore the state in the URL. A plain link to a section leaves the state as it is. */
function loadUrlState() {
  if (!location.hash.includes("=")) return currentStop ? saveUrlState() : updateNetwork();
  const parameters = new URLSearchParams(location.hash.slice(1));
  const stop = page.stops.findIndex(([threshold]) => String(threshold ?? "default") === parameters.get("threshold"));
  const node = page.columns.findIndex(({ name }) => name === parameters.get("node"));
  const unknown = queryForm.loadParameters(parameters);
  if (stop < 0 && parameters.has("threshold")) unknown.push(`threshold ${parameters.get("threshold")}`);
  getById("unknown").hidden = !unknown.length;
  getById("unknown").textContent = `The address names what this report lacks, which is left out: ${unknown.join(", ")}.`;
  slider.value = stop < 0 ? page.initialStop : stop;
  updateNetwork();
  viewer.selectNode(node < 0 ? null : node);
  getById(queryForm.rows.size || unknown.length ? "query" : node < 0 ? "explore" : "node").scrollIntoView();
}

getById("network").addEventListener("choose", () => {
  nodeView.showNode(viewer.selectedNode, currentStop.network, currentStop.captions);
  saveUrlState();
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-node]");
  if (!link) return;
  event.preventDefault();
  viewer.selectNode(Number(link.dataset.node));
  viewer.centerSelection();
  getById("node-name").focus({ preventScroll: true });
  getById("node").scrollIntoView();
});
slider.addEventListener("input", updateNetwork);
addEventListener("hashchange", loadUrlState);
loadUrlState();
