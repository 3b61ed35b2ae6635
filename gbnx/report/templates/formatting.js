"use strict";

/* Parsing and formatting numbers, and creating elements whose text stays text. */

const getById = (id) => document.getElementById(id);

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Return an element for a name, which keeps its own direction of writing. */
const createName = (name) => createElement("bdi", {}, name);

/** Return whether the one mark in `text` could also group thousands. A point does in some locales. */
function isAmbiguous(text) {
  const mark = /^[+-]?[1-9]\d{0,2}([.,])\d{3}$/.exec(text)?.[1];
  return mark === "," || (mark === "." && (0.5).toLocaleString(navigator.language).includes(","));
}

/** Return the `value` of typed text, or an `error` message. */
function parseNumber(input) {
  let text = input.normalize("NFKC").replace(/\p{Cf}/gu, "").trim().replace(/[−–—‐]/g, "-").replace(/٫/, ".")
    .replace(/[٠-٩۰-۹]/g, (digit) => digit.charCodeAt(0) % 16)
    .replace(/(\d)[ '’٬](?=\d{3}(\D|$))/g, "$1");
  if (isAmbiguous(text)) {
    return { error: `This can be read in two ways. Type ${text.replace(/[.,]/, "")} or ${text}0.` };
  }
  const grouped = /^[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?$/.exec(text);
  if (grouped && (grouped[2] || grouped[3])) text = text.replaceAll(grouped[1], "");
  text = text.replace(",", ".");
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text)) return { error: "Type a number, such as 12 or −0.5." };
  return Math.abs(Number(text)) < 1e100 ? { value: Number(text) } : { error: "This is too large." };
}

/** Write a number so that `parseNumber` returns it in any locale. */
const formatInput = (value) => String(value).replace(/^-?[1-9]\d{0,2}\.\d{3}$/, "$&0");

/** Write `value` with the number of `decimals` that Python chose for its column. */
function formatNumber(value, decimals) {
  if (!Number.isFinite(value)) return "too large";
  const digits = Math.floor(Math.log10(Math.abs(value))) + decimals;
  const text = decimals > 7 || Math.abs(value) >= 1e12
    ? (digits < 0 ? "0" : value.toExponential(Math.min(digits, decimals > 7 ? 12 : 4)))
    : value.toFixed(Math.max(decimals, 0));
  return text.replace(/^-(?=[0.]*$)/, "").replace(/^-/, "−");
}

/** Write a probability. Only what is certain is written as 0% or 100%. */
function formatPercent(probability) {
  if (probability === 0 || probability === 1) return `${100 * probability}%`;
  return probability < 0.0005 ? "<0.1%" : probability > 0.9995 ? ">99.9%" : `${(100 * probability).toFixed(1)}%`;
}

/** Return an option for each column, sorted by name. */
function createOptions(columns) {
  const collator = new Intl.Collator(undefined, { numeric: true });
  return columns.map(({ name }, node) => new Option(name, node)).sort((a, b) => collator.compare(a.text, b.text));
}
