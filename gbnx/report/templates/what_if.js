"use strict";

const TIME_SLICE_MILLISECONDS = 25; // The page can respond between two slices of work.
const MAX_QUIET_ERROR = 0.1; // A simulation error of more standard deviations gets a warning.
const AGREEMENT_TOLERANCE = 0.02; // An alternative orientation within this many agrees.

/** The answers of What if?: the baseline, the scenario and their difference, for every column. */
class WhatIf {
  constructor(columns) {
    Object.assign(this, { columns, root: getById("query"), body: getById("answers").tBodies[0] });
  }

  /** Answer `sides` in a `network`, and in those of its `alternatives` that affect the answer. */
  async runQuery(network, alternatives, sides, sourceText) {
    const request = (this.currentRequest = {});
    this.root.ariaBusy = "true";
    try {
      if (!sides) throw new QueryError("Correct the marked value to see the answers.");
      const relevant = alternatives.filter(({ cause }) => sides.some(([, interventions]) => interventions.has(cause)));
      const fitted = relevant.filter((alternative) => alternative.network);
      const hasSettings = sides.some((side) => side.some((values) => values.size));
      // A third side with no settings separates an alternative's effects from its different fit.
      const allSides = fitted.length ? [...sides, [new Map(), new Map()]] : hasSettings ? sides : sides.slice(0, 1);
      const generator = this.generateAnswers([network, ...fitted.map((alternative) => alternative.network)], allSides);
      for (let sliceStart = performance.now(), done = false, latest, value; !done; ) {
        ({ value, done } = generator.next());
        latest = value ?? latest;
        if (!done && performance.now() - sliceStart < TIME_SLICE_MILLISECONDS) continue;
        if (latest) {
          const answered = fitted.slice(0, latest.length / allSides.length - 1).map((alternative, a) => ({
            ...alternative,
            answers: latest.slice(3 * a + 3, 3 * a + 6),
            affectedNodes: this.findAffectedNodes(network, alternative, sides),
          }));
          this.showAnswers(latest.slice(0, allSides.length), answered, relevant.filter((alternative) => !alternative.network));
          this.showStatus(sourceText, Math.max(...latest.map(computeMaxError)), done);
          latest = null;
        }
        if (!done) await this.yieldToBrowser();
        if (request !== this.currentRequest) return;
        sliceStart = performance.now();
      }
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      this.answers = null;
      this.body.replaceChildren();
      getById("answers").hidden = getById("doubt").hidden = true;
      Object.assign(getById("source"), { className: "warning", textContent: error.message });
    }
    this.root.ariaBusy = "false";
  }

  /** Run `answerQueries` for the `sides` in each network, after a preview from the first alone. */
  *generateAnswers(networks, sides) {
    const queries = networks.flatMap((network) => sides.map((side) => [network, ...side]));
    for (const preview of networks.length > 1 ? answerQueries(queries.slice(0, sides.length)) : []) {
      yield preview;
      if (preview) break;
    }
    return yield* answerQueries(queries);
  }

  /** Let the page respond. A timer would be throttled in a background tab. */
  yieldToBrowser() {
    const { port1, port2 } = new MessageChannel();
    return new Promise((resolve) => ((port1.onmessage = resolve), port2.postMessage(null)));
  }

  showStatus(sourceText, error, isFinal) {
    const inStds = `${Number((100 * error).toPrecision(2))}% of a standard deviation`;
    const inPoints = `${Number((50 * error).toPrecision(2))} points for a percentage`;
    const method = !isFinal ? "Still refining…" : !error ? "They are computed exactly."
      : `They are simulated, and the means are right to within ${inStds}, or ${inPoints}.`;
    const isImprecise = isFinal && !(error <= MAX_QUIET_ERROR);
    getById("source").className = isImprecise ? "warning" : "";
    getById("source").textContent = `${isImprecise ? "Only approximate, as such cases are rare or highly variable. " : ""}${sourceText} ${method}`;
  }

  /** Return the nodes whose answers can depend on an alternative: its cause's descendants in either network. */
  findAffectedNodes(network, alternative, sides) {
    const descendants = new Set();
    for (const regressions of [network, alternative.network]) {
      const reached = new Set([alternative.cause]);
      for (const node of sortAncestors(regressions, regressions.keys(), new Set())) {
        if (regressions[node].terms.some(({ parent }) => reached.has(parent))) descendants.add(node), reached.add(node);
      }
    }
    const isObserved = sides.some(([evidence]) => [...evidence.keys()].some((node) => descendants.has(node)));
    return isObserved ? new Set(network.keys()) : descendants;
  }

  /** Return the alternative whose answer for `node` is farthest from `answers`, or null if all agree. */
  findFarthestAlternative(node, answers, alternatives) {
    if (!alternatives.length) return null;
    const computeDistance = (alternative) => Math.max(...[0, 1].flatMap((s) => {
      const [a, b] = [answers, alternative.answers].map((bySide) => subtractEstimates(bySide[2][node], bySide[s][node]));
      if (answers[s][node].isFixed) return 0;
      return a.means.map((x, k) => Math.abs(x - b.means[k]) - a.errors[k] - b.errors[k]);
    }));
    const distances = alternatives.map((alternative) => (alternative.affectedNodes.has(node) ? computeDistance(alternative) : 0));
    const maximum = Math.max(0, ...distances), { jackknifeMeans, std } = answers[2][node];
    const tolerance = jackknifeMeans ? AGREEMENT_TOLERANCE : AGREEMENT_TOLERANCE / 100;
    return maximum > tolerance * std ? alternatives[distances.indexOf(maximum)] : null;
  }

  showAnswers(answers, alternatives, unfitted) {
    this.answers = answers;
    const shownAlternatives = new Set();
    const groups = this.columns.map((column, node) => {
      const estimates = answers.slice(0, 2).map((answer) => answer[node]);
      const rows = this.createRows(node, estimates, createElement("a", { href: "#node" }, createName(column.name)));
      rows[0].querySelector("a").dataset.node = node;
      let change = this.measureChange(estimates);
      const alternative = this.findFarthestAlternative(node, answers, alternatives);
      if (alternative) {
        const otherEstimates = alternative.answers.slice(0, 2).map((answer) => answer[node]);
        const otherRows = this.createRows(node, otherEstimates, createElement("span", {}, "or, if ", ...this.describeReversals([alternative])));
        for (const row of otherRows) row.classList.add("alternative");
        rows.push(...otherRows);
        shownAlternatives.add(alternative);
        change = Math.max(change, this.measureChange(otherEstimates));
      }
      return { rows, change };
    });
    this.body.replaceChildren(...groups.sort((a, b) => b.change - a.change).flatMap(({ rows }) => rows));
    Object.assign(getById("answers"), { hidden: false, className: answers.length > 1 ? "" : "unasked" });
    getById("doubt").hidden = !shownAlternatives.size && !unfitted.length;
    getById("doubt").replaceChildren(
      ...(shownAlternatives.size
        ? ["Some answers rest on a direction that the data do not settle, so they are also shown with ", ...this.describeReversals([...shownAlternatives]), ". "]
        : []),
      ...(unfitted.length ? ["The answers may differ if ", ...this.describeReversals(unfitted), ", which the data allow but which could not be fitted. "] : []),
      "If you know the direction, state it in the constraints.",
    );
  }

  describeReversals(alternatives) {
    const children = new Map(), nameNode = (node) => createName(this.columns[node].name);
    for (const [tail, head] of alternatives.flatMap(({ reversedArcs }) => reversedArcs)) {
      children.set(head, new Set(children.get(head)).add(tail));
    }
    return [...children].flatMap(([cause, nodes], k) =>
      [k ? "; " : "", nameNode(cause), ...[...nodes].flatMap((node, i) => [i ? " and " : " → ", nameNode(node)])]);
  }

  /** Return how much a column changes, in standard deviations, or -1 if it is fixed. */
  measureChange([first, second]) {
    if (!second) return 0;
    if (first.isFixed || second.isFixed) return -1;
    const { means, errors } = subtractEstimates(first, second);
    return Math.max(...means.map((x, k) => (Math.abs(x) > errors[k] ? Math.abs(x) / (first.std || 1) : 0)));
  }

  /** Return a column's row, or a heading and a row for each of its levels. */
  createRows(node, estimates, title) {
    const column = this.columns[node], difference = estimates[1] && subtractEstimates(...estimates);
    const createRow = (heading, ...cells) => createElement("tr", {}, createElement("th", { scope: "row" }, heading), ...cells);
    const createCells = (k) => [
      ...estimates.map((estimate) => this.createEstimateCell(column, estimate, k)),
      ...(difference ? [this.createDifferenceCell(column, difference, k)] : []),
    ];
    const rows = column.isDiscrete
      ? [createRow(title), ...column.levels.map((level, k) => Object.assign(createRow(createName(level), ...createCells(k)), { className: "level" }))]
      : [createRow(title, ...createCells(0))];
    if (column.isDiscrete) rows[0].cells[0].colSpan = difference ? 4 : 2;
    for (const row of rows) {
      row.dataset.answer = node;
      row.classList.toggle("fixed", estimates.every(({ isFixed }) => isFixed));
    }
    return rows;
  }

  createEstimateCell({ isDiscrete, decimals, isNonnegative, plausibleRange, isLogScale }, { means, interval, isFixed }, k) {
    const mean = means[k], cell = createElement("td");
    if (isDiscrete) {
      const bar = createElement("i", { className: "share" });
      bar.style.setProperty("--share", `${100 * mean}%`);
      cell.append(formatPercent(isFixed ? mean : Math.min(Math.max(mean, 1e-9), 1 - 1e-9)), bar);
      return cell;
    }
    // A normal tail may cross zero where the column never does.
    const clampBound = (x) => (isNonnegative && mean >= 0 ? Math.max(x, 0) : x);
    // On a log scale the small values matter too, so they keep two digits.
    const formatValue = (x) =>
      formatNumber(x, isLogScale && x > 0 ? Math.min(Math.max(decimals, 1 - Math.floor(Math.log10(x))), decimals + 3) : decimals);
    const isWhole = interval?.every(Number.isInteger) && interval[1] > 0 && decimals > 0;
    const detail = isFixed ? "fixed" : interval.map((x) => (isWhole ? formatNumber(x, 0) : formatValue(clampBound(x)))).join(" to ");
    cell.append(isFixed ? String(mean).replace(/^-/, "−") : formatValue(mean), createElement("small", {}, detail));
    if (mean < plausibleRange[0] || mean > plausibleRange[1] || (mean < 0 && isNonnegative)) {
      cell.append(createElement("small", { className: "outside" }, "outside the data"));
    }
    return cell;
  }

  createDifferenceCell({ isDiscrete, decimals }, { means, errors }, k) {
    const x = means[k], text = isDiscrete ? formatNumber(100 * x, 1) : formatNumber(x, decimals);
    const isZero = Math.abs(x) <= 1e-7 * 10 ** -(decimals ?? 3);
    if (isZero || Math.abs(x) <= errors[k] || /^[0.]+$/.test(text)) {
      return createElement("td", { className: "unchanged" }, isZero ? "0" : "≈ 0");
    }
    return createElement("td", { className: "change" }, `${x > 0 ? "+" : ""}${text}${isDiscrete ? " points" : ""}`);
  }
}
