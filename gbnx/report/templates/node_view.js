"use strict";

const PLOT = { width: 260, height: 150, left: 50, right: 252, top: 8, bottom: 128 };
const LEVEL_COLORS = ["#4c8fd0", "#e69f00", "#35a37f", "#cc79a7", "#8e7cc3", "#d55e00", "#8d99a6", "#b5b53c"];

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** One node: its equation, a plot against each parent and child, and its rows of the page's tables. */
class NodeView {
  constructor(columns, relations, viewer) {
    Object.assign(this, { columns, relations, viewer, picker: getById("node-picker") });
    this.picker.append(...createOptions(columns));
    this.picker.addEventListener("change", () => {
      viewer.selectNode(this.picker.value === "" ? null : Number(this.picker.value));
      viewer.centerSelection();
    });
  }

  showNode(node, network, captions) {
    this.picker.value = node ?? "";
    getById("node").classList.toggle("empty", node === null);
    if (node === null) return getById("node-view").replaceChildren();
    const arcs = captions.flatMap(([, incoming]) => incoming.map(([line, note]) => [...this.viewer.lines[line].slice(0, 2), note]));
    const createGroup = (id, title, end) => {
      const cards = arcs.filter((arc) => arc[end] === node).map((arc) => this.createCard(arc, arc[1 - end], network));
      return createElement("div", { id },
        createElement("h3", {}, `${title} (${cards.length || "none"})`), createElement("div", { className: "relations" }, ...cards));
    };
    getById("node-view").replaceChildren(
      createElement("h3", { id: "node-name", tabIndex: -1 }, createName(this.columns[node].name)),
      createElement("p", { id: "node-equation" }, ...this.viewer.isolateBidiText(captions[node][0])),
      createElement("div", { className: "family" }, createGroup("parents", "Parents", 1), createGroup("children", "Children", 0)),
      createElement("div", { id: "node-rows" }, ...this.copyMentions(node)),
    );
  }

  createCard([tail, head, note], neighbor, network) {
    const link = createElement("a", { href: "#node" }, createName(this.columns[neighbor].name));
    link.dataset.node = neighbor;
    const facts = createElement("small", {}, note.split("\n").slice(1).join(" · "));
    return createElement("figure", {}, createElement("figcaption", {}, link, facts), ...this.plotRelation(tail, head, network[head]));
  }

  /** Return the mean of a numeric node where `parent` is `x`, and its other parents are typical. */
  computeMean(regression, parent, x) {
    const noise = getNoise(0, 0), values = [];
    for (const term of regression.terms) {
      values[term.parent] = noise.map(() => (term.parent === parent ? x : this.columns[term.parent].typical));
    }
    return computeSum(sampleNode(regression, values, noise).samples) / noise.length;
  }

  /** Plot the head in bins of the tail: its mean, its SD and its equation, or the shares of its levels. */
  plotRelation(tail, head, regression) {
    const bins = this.relations[`${tail} ${head}`], xColumn = this.columns[tail], yColumn = this.columns[head];
    if (!bins.length) return [createElement("small", {}, "Too few rows have both.")];
    const { width, height, left, right, top, bottom } = PLOT, xs = bins.map(([x]) => x);
    const svg = createSvgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yColumn.name} against ${xColumn.name}` });
    const addLabel = (x, y, anchor, text) => svg.append(createSvgElement("text", { x, y, "text-anchor": anchor }, text));
    const binWidth = (right - left) / bins.length, isEvenlySpaced = xColumn.isDiscrete || yColumn.isDiscrete || bins.length === 1;
    const toPixelX = (k) =>
      (isEvenlySpaced ? left + binWidth * (k + 0.5) : left + 10 + ((right - left - 20) * (xs[k] - xs[0])) / (xs.at(-1) - xs[0] || 1));
    const labelsAll = xColumn.isDiscrete && bins.length <= 7, maxLength = Math.floor((labelsAll ? binWidth : 95) / 5.6);
    for (const k of labelsAll ? xs.keys() : new Set([0, bins.length - 1])) {
      const text = xColumn.isDiscrete ? xColumn.levels[xs[k]] : formatNumber(xs[k], xColumn.decimals), letters = [...text];
      const shortened = letters.length > maxLength ? `${letters.slice(0, maxLength - 1).join("")}…` : text;
      addLabel(toPixelX(k) + (labelsAll ? 0 : k ? 8 : -8), bottom + 15, labelsAll ? "middle" : k ? "end" : "start", shortened);
      svg.lastChild.append(createSvgElement("title", {}, text));
    }
    const legend = createElement("small", { className: "axes" }, createName(yColumn.name), " against ", createName(xColumn.name));
    let yLabels = ["0%", "100%"];
    if (yColumn.isDiscrete) {
      const getColor = (level) => LEVEL_COLORS[level % LEVEL_COLORS.length];
      bins.forEach(([, ...percentages], k) => {
        let y = bottom;
        percentages.forEach((percentage, level) => {
          const barHeight = ((bottom - top) * percentage) / computeSum(percentages);
          const bar = { x: toPixelX(k) - 0.44 * binWidth, y: (y -= barHeight), width: 0.88 * binWidth, height: barHeight, fill: getColor(level) };
          svg.append(createSvgElement("rect", bar, createSvgElement("title", {}, `${yColumn.levels[level]}: ${percentage}%`)));
        });
      });
      legend.append(createElement("br"), ...yColumn.levels.map((level, k) =>
        createElement("span", {}, createElement("i", { style: `background: ${getColor(k)}` }), createName(level), " ")));
    } else {
      const fitted = xs.map((x) => this.computeMean(regression, tail, x));
      const bars = bins.map(([, mean, std]) => [yColumn.isNonnegative ? Math.max(mean - std, 0) : mean - std, mean + std]);
      const minimum = Math.min(...bars.flat(), ...fitted), maximum = Math.max(...bars.flat(), ...fitted);
      const toPixelY = (y) => bottom - 4 - ((bottom - top - 8) * (y - minimum)) / (maximum - minimum || 1);
      bins.forEach(([, mean], k) => svg.append(
        createSvgElement("path", { class: "deviation", d: `M${toPixelX(k)} ${toPixelY(bars[k][0])}V${toPixelY(bars[k][1])}` }),
        createSvgElement("circle", { cx: toPixelX(k), cy: toPixelY(mean), r: 3 }),
      ));
      const segments = fitted.map((y, k) =>
        (xColumn.isDiscrete ? `M${toPixelX(k) - 0.3 * binWidth} ${toPixelY(y)}h${0.6 * binWidth}` : `${k ? "L" : "M"}${toPixelX(k)} ${toPixelY(y)}`));
      svg.append(createSvgElement("path", { class: "fitted", d: segments.join("") }));
      yLabels = [minimum, maximum].map((y) => formatNumber(y, yColumn.decimals));
    }
    addLabel(left - 4, bottom - 1, "end", yLabels[0]);
    addLabel(left - 4, top + 8, "end", yLabels[1]);
    svg.append(createSvgElement("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }));
    return [svg, legend];
  }

  /** Copy each sentence and table row of the page whose `data-nodes` has the node. */
  copyMentions(node) {
    const sentences = new Map(), tables = new Map();
    const copyElement = (original) => {
      const copy = original.cloneNode(true);
      for (const element of [copy, ...copy.querySelectorAll("*")]) {
        for (const name of ["id", "hidden", "data-nodes", "data-link"]) element.removeAttribute(name);
      }
      return copy;
    };
    for (const original of document.querySelectorAll(`[data-nodes~="${node}"]`)) {
      const table = original.closest("table");
      if (!table) sentences.set(original.textContent, createElement("li", {}, ...copyElement(original).childNodes));
      else tables.set(table, [...(tables.get(table) ?? []), copyElement(original)]);
    }
    const copies = [...tables].map(([table, rows]) => createElement("div", {},
      createElement("h3", {}, ...this.viewer.isolateBidiText(table.dataset.title ?? table.closest("section").querySelector("h2").textContent)),
      createElement("div", { className: "scroll", tabIndex: 0 },
        createElement("table", { className: table.className }, table.tHead ? copyElement(table.tHead) : "", createElement("tbody", {}, ...rows))),
    ));
    return sentences.size ? [createElement("ul", {}, ...sentences.values()), ...copies] : copies;
  }
}
