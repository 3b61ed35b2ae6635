"use strict";

const SIDES = ["baseline", "scenario"];

/** The form of What if?: a row for each column that is given or set, with a value on either side. */
class QueryForm {
  constructor(columns, onChange) {
    Object.assign(this, { columns, onChange, rows: new Map(), picker: getById("add") });
    this.picker.append(...createOptions(columns));
    // Arrow keys change a closed list at every step, so a keyboard adds with Enter or the button.
    let isTyping = false;
    const addSelected = () => this.picker.value && this.addDefaultRow(Number(this.picker.value));
    this.picker.addEventListener("pointerdown", () => (isTyping = false));
    this.picker.addEventListener("keydown", (event) => {
      isTyping = true;
      if (event.key === "Enter" && this.picker.value) event.preventDefault(), addSelected();
    });
    this.picker.addEventListener("change", () => isTyping || addSelected());
    getById("add-picked").addEventListener("click", addSelected);
    getById("clear").addEventListener("click", () => (this.clearRows(), onChange()));
  }

  clearRows() {
    for (const { row } of this.rows.values()) row.remove();
    this.rows.clear();
  }

  /** Add a row with two typical values of the column: its first levels, or its quartiles. */
  addDefaultRow(node) {
    const { levels, examples } = this.columns[node];
    if (!this.rows.has(node)) this.addRow(node, "given", levels ?? examples.map(String));
    this.picker.value = "";
    this.rows.get(node).inputs[1].focus();
    this.onChange();
  }

  /** Add a row. `mode` is "given" or "do"; `texts` are two levels, or numbers as JavaScript writes them. */
  addRow(node, mode, texts) {
    const { name, levels, isNonnegative } = this.columns[node];
    const row = getById("setting").content.firstElementChild.cloneNode(true), modeSelect = row.querySelector("select");
    row.dataset.setting = node;
    row.querySelector("bdi").textContent = name;
    Object.assign(modeSelect, { value: mode, ariaLabel: `How ${name} comes to have its value` });
    const inputs = SIDES.map((side, s) => {
      const text = texts[s] ?? "", message = row.querySelector(`.${side} .message`);
      const input = levels
        ? createElement("select", {}, new Option("any", ""), ...levels.map((level) => new Option(level, level)))
        : createElement("input", { type: "text", placeholder: "any", autocomplete: "off", spellcheck: false });
      if (levels && text && !levels.includes(text)) input.append(new Option(text, text));
      if (!levels && isNonnegative) input.inputMode = "decimal"; // That keypad may lack a minus.
      input.value = levels ? text : formatInput(text);
      input.ariaLabel = `${name} in the ${side}`;
      input.setAttribute("aria-describedby", (message.id = `message-${side}-${node}`));
      message.before(input);
      return input;
    });
    row.addEventListener("input", this.onChange);
    const removeButton = Object.assign(row.querySelector("button"), { ariaLabel: `Remove ${name}` });
    removeButton.addEventListener("click", () => {
      row.remove();
      this.rows.delete(node);
      this.picker.focus();
      this.onChange();
    });
    this.rows.get(node)?.row.remove();
    this.rows.set(node, { row, modeSelect, inputs });
    getById("settings-list").append(row);
  }

  /** Return the `value` of an input's text or an `error`, and any `warning`. Empty text gives none. */
  parseInput(node, text, network) {
    const { levels, values, plausibleRange, range } = this.columns[node];
    if (!text.trim()) return {};
    if (levels) {
      const code = levels.indexOf(text);
      return code < 0 ? { error: "This column has no such level." } : { value: values?.[code] ?? code };
    }
    const parsed = parseNumber(text), { value } = parsed, { isInteger, lower, upper } = network[node].distribution ?? {};
    const terms = network.flatMap((regression) => regression.terms.filter(({ parent }) => parent === node));
    if (parsed.error) return parsed;
    if (value < 0 && (lower === 0 || [network[node], ...terms].some(({ transform }) => transform))) {
      return { error: "This column cannot be negative." };
    }
    if (value < lower || value > upper) return { error: `This column cannot be ${value < lower ? `below ${lower}` : `above ${upper}`}.` };
    if (isInteger && !Number.isInteger(value)) return { error: "This column holds integers." };
    if (value < plausibleRange[0] || value > plausibleRange[1]) {
      parsed.warning = `Far outside the data, most of which lie from about ${range.join(" to ").replace(/(^| )-/g, "$1−")}.`;
    }
    return parsed;
  }

  /** Show a message beside each input, and return [evidence, interventions] for each side, or null. */
  readSides(network) {
    const sides = SIDES.map(() => [new Map(), new Map()]);
    let isValid = true;
    for (const [node, { row, modeSelect, inputs }] of [...this.rows].sort(([a], [b]) => a - b)) {
      const results = inputs.map((input) => this.parseInput(node, input.value, network));
      if (inputs.every((input) => !input.value.trim())) results[1].error = "Give a value, or remove this row.";
      results.forEach(({ value, error, warning }, s) => {
        inputs[s].nextElementSibling.textContent = error ?? warning ?? "";
        inputs[s].ariaInvalid = String(Boolean(error));
        if (error) isValid = false;
        else if (value !== undefined) sides[s][Number(modeSelect.value === "do")].set(node, value);
      });
      row.className = modeSelect.value;
    }
    getById("settings-list").hidden = getById("clear").hidden = !this.rows.size;
    getById("invitation").hidden = this.rows.size > 0;
    return isValid ? sides : null;
  }

  /** Return the form's state as pairs of a key and a value, for the URL. */
  toParameters() {
    return [...this.rows].flatMap(([node, { modeSelect, inputs }]) => {
      const { name, levels } = this.columns[node];
      const normalizeValue = ({ value }) => (levels ? value : (parseNumber(value).value ?? value));
      return [[modeSelect.value, name], ...inputs.map((input, s) => [SIDES[s], normalizeValue(input)])];
    });
  }

  /** Restore the state from the `parameters` of a URL, and return the names that no column has. */
  loadParameters(parameters) {
    this.clearRows();
    const settings = [], unknownNames = [];
    for (const [key, text] of parameters) {
      if (key === "given" || key === "do") settings.push({ mode: key, name: text, texts: [] });
      else if (SIDES.includes(key) && settings.length) settings.at(-1).texts[SIDES.indexOf(key)] = text;
    }
    for (const { mode, name, texts } of settings) {
      const node = this.columns.findIndex((column) => column.name === name);
      if (node < 0) unknownNames.push(name);
      else this.addRow(node, mode, texts);
    }
    return unknownNames;
  }
}
