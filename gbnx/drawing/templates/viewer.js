"use strict";

/** A Graphviz picture that can be panned, zoomed and inspected by node. */
class Viewer {
  /** With `capturesWheel`, the wheel zooms. Otherwise it scrolls the page, unless Ctrl is held. */
  constructor(root, capturesWheel) {
    Object.assign(this, JSON.parse(root.querySelector("script").textContent));
    this.svg = root.querySelector("svg");
    this.tooltip = root.querySelector(".tip");
    this.nodeSelect = root.querySelector("select");
    this.neighborList = root.querySelector(".neighbours");
    this.nodeElements = this.names.map(() => []);
    this.edgeElements = [];
    this.elementIndices = new Map();
    this.selectedNode = null;
    for (const element of this.svg.querySelectorAll(".node:not(.mark), .edge:not(.mark)")) {
      const index = Number(element.classList[1].slice(1));
      this.elementIndices.set(element, index);
      if (element.matches(".node")) {
        this.nodeElements[index].push(element);
      } else {
        this.edgeElements[index] = element;
        const hitArea = element.querySelector("path").cloneNode(); // A wider hover target.
        hitArea.classList.add("reach");
        element.append(hitArea);
      }
    }
    const { x, y, width, height } = this.svg.viewBox.baseVal;
    this.fullView = { x, y, width, height };
    this.fitToView();

    const collator = new Intl.Collator(undefined, { numeric: true });
    const options = this.names.map((name, i) => new Option(name, i));
    this.nodeSelect.append(...options.sort((a, b) => collator.compare(a.text, b.text)));
    this.nodeSelect.addEventListener("change", () => {
      this.selectNode(this.nodeSelect.value === "" ? null : Number(this.nodeSelect.value));
      this.centerSelection();
    });
    for (const button of root.querySelectorAll("[data-zoom]")) {
      const factor = Number(button.dataset.zoom);
      button.addEventListener("click", () => (factor ? this.zoomBy(factor) : this.fitToView()));
    }
    this.svg.addEventListener("wheel", (event) => {
      if (!(capturesWheel || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 150), this.toSvgPoint(event));
    }, { passive: false });
    this.addPointerListeners();
  }

  addPointerListeners() {
    const activePointers = new Map();
    let dragDistance = 0;
    const getDistance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.svg.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      if (!activePointers.size) dragDistance = 0;
      activePointers.set(event.pointerId, event);
    });
    this.svg.addEventListener("pointermove", (event) => {
      const last = activePointers.get(event.pointerId);
      if (!last) return this.showTooltip(event);
      activePointers.set(event.pointerId, event);
      dragDistance += getDistance(event, last);
      if (dragDistance < 5) return;
      this.svg.setPointerCapture(event.pointerId);
      this.tooltip.hidden = true;
      const other = [...activePointers.values()].find((pointer) => pointer !== event);
      if (other) return this.zoomBy(getDistance(event, other) / (getDistance(last, other) || 1), this.toSvgPoint(other));
      const from = this.toSvgPoint(last), to = this.toSvgPoint(event), view = this.view;
      this.setView({ ...view, x: view.x + from.x - to.x, y: view.y + from.y - to.y });
    });
    for (const type of ["pointerup", "pointercancel", "pointerleave"]) {
      this.svg.addEventListener(type, (event) => activePointers.delete(event.pointerId));
    }
    this.svg.addEventListener("mouseleave", () => (this.tooltip.hidden = true));
    this.svg.addEventListener("click", (event) => {
      if (dragDistance >= 5) return;
      const index = this.elementIndices.get(event.target.closest(".node")) ?? null;
      this.selectNode(index === this.selectedNode ? null : index);
      this.showTooltip(event); // Touch input has no hover.
    });
  }

  /** Return where a pointer is, in the picture's units. */
  toSvgPoint({ clientX, clientY }) {
    return new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
  }

  setView(view) {
    this.view = view;
    this.svg.setAttribute("viewBox", `${view.x} ${view.y} ${view.width} ${view.height}`);
    this.svg.classList.toggle("zoomed", view.width < this.initialView.width);
  }

  /** Show the whole picture, without overscaling a small one. */
  fitToView() {
    const { x, y, width, height } = this.fullView, stage = this.svg.getBoundingClientRect();
    const padding = Math.max(1, Math.min(stage.width / width, stage.height / height) / 1.7);
    const margin = (padding - 1) / 2;
    this.initialView = {
      x: x - margin * width, y: y - margin * height, width: padding * width, height: padding * height,
    };
    this.setView(this.initialView);
  }

  zoomBy(factor, center) {
    const { x, y, width, height } = this.view;
    center ??= { x: x + width / 2, y: y + height / 2 };
    factor = Math.min(Math.max(factor, width / (2 * this.initialView.width)), Math.max(width, height) / 80);
    this.setView({
      x: center.x - (center.x - x) / factor,
      y: center.y - (center.y - y) / factor,
      width: width / factor,
      height: height / factor,
    });
  }

  /** Center on the chosen node, at a legible size, unless it is legible and in sight already. */
  centerSelection() {
    if (this.selectedNode === null) return this.fitToView();
    const scale = this.svg.getScreenCTM().a, stage = this.svg.getBoundingClientRect();
    if (scale > 0.6 && this.view === this.initialView) return;
    const box = this.nodeElements[this.selectedNode][0].getBoundingClientRect();
    const center = this.toSvgPoint({ clientX: box.x + box.width / 2, clientY: box.y + box.height / 2 });
    const width = stage.width / Math.max(scale, 0.8), height = stage.height / Math.max(scale, 0.8);
    this.setView({ x: center.x - width / 2, y: center.y - height / 2, width, height });
  }

  /** Highlight a node, its links and its neighbours; or, given null, nothing. */
  selectNode(node) {
    this.selectedNode = node;
    this.nodeSelect.value = node ?? "";
    const neighbors = new Set();
    this.lines.forEach(([tail, head], k) => {
      const isIncident = (tail === node || head === node) && !this.edgeElements[k].matches(".absent");
      this.edgeElements[k].classList.toggle("near", isIncident);
      if (isIncident) neighbors.add(tail === node ? head : tail);
    });
    this.nodeElements.forEach((elements, i) => {
      for (const element of elements) {
        element.classList.toggle("near", i === node || neighbors.has(i));
        element.classList.toggle("chosen", i === node);
      }
    });
    this.svg.classList.toggle("focused", node !== null);
    const names = [...neighbors].map((i) => this.names[i]).join(", ");
    const text = node === null ? "" : neighbors.size ? `linked to ${names}` : "no links";
    this.neighborList.replaceChildren(...this.isolateBidiText(text));
    this.svg.dispatchEvent(new Event("choose", { bubbles: true }));
  }

  /** Return `text` in pieces, such that no right-to-left name or word can reorder what is around it. */
  isolateBidiText(text) {
    const letter = "[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc]", rightToLeft = new RegExp(letter);
    const names = this.names.filter((name) => rightToLeft.test(name)).sort((a, b) => b.length - a.length);
    const patterns = names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    const pieces = text.split(new RegExp(`(${[...patterns, `${letter}+(?: ${letter}+)*`].join("|")})`));
    return pieces.map((piece, k) => (k % 2 ? Object.assign(document.createElement("bdi"), { textContent: piece }) : piece));
  }

  /** Show only some lines, given as a map from index to note, and replace the nodes' notes. */
  filterEdges(lines, notes) {
    this.notes = notes;
    this.edgeElements.forEach((element, k) => element.classList.toggle("absent", !lines.has(k)));
    lines.forEach((note, k) => (this.lines[k][2] = note));
    this.selectNode(this.selectedNode);
  }

  /** Show the tooltip of the node or edge under the pointer. */
  showTooltip(event) {
    const element = event.target.closest(".node, .edge"), index = this.elementIndices.get(element);
    this.tooltip.hidden = index === undefined;
    if (this.tooltip.hidden) return;
    const note = element.matches(".node") ? this.notes[index] || this.names[index] : this.lines[index][2];
    this.tooltip.replaceChildren(...this.isolateBidiText(note));
    const stage = this.svg.getBoundingClientRect(), tip = this.tooltip.getBoundingClientRect();
    const x = event.clientX - stage.x, y = event.clientY - stage.y;
    const top = y + 18 + tip.height < stage.height ? y + 18 : y - 12 - tip.height;
    this.tooltip.style.left = `${Math.max(0, Math.min(x + 12, stage.width - tip.width))}px`;
    this.tooltip.style.top = `${Math.max(0, top)}px`;
  }
}
