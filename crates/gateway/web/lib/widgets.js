// Small parts that several views share.

import { h } from "./dom.js";
import { duration, sentence, UNKNOWN } from "./format.js";

/** @import { Child } from "./dom.js" */

/** @param {string} id */
export const jobHref = (id) => `#/jobs/${encodeURIComponent(id)}`;

/** @param {string} id */
export const jobLink = (id) => h("a", { class: "name", href: jobHref(id) }, id);

/** @param {{level: string, label: string}} standing */
export const pill = ({ level, label }) => h("span", `pill ${level}`, label);

/** @param {string} label @param {Child} value @param {Child} note @param {string} level */
export function tile(label, value, note, level = "") {
  return h(
    "div",
    `tile ${level}`,
    h("div", "label", label),
    h("div", "figure", value),
    h("div", "note", note),
  );
}

/** @param {string} title @param {Child} aside @param {Child[]} content */
export function card(title, aside, ...content) {
  return h("section", "card", h("header", {}, h("h2", {}, title), aside), ...content);
}

/**
 * A row of buttons of which one is pressed. Each has its value in `data-NAME`.
 * @param {string} name
 * @param {[value: string, label: Child][]} options
 * @param {string} chosen
 */
export function choice(name, options, chosen) {
  const button = (/** @type {[string, Child]} */ [value, label]) =>
    h("button", { [`data-${name}`]: value, "aria-pressed": String(value === chosen) }, label);
  return h("div", { class: "choice", role: "group", "aria-label": name }, options.map(button));
}

/** @param {[kind: string, label: string][]} entries */
export function legend(entries) {
  const keys = entries.map(([kind, label]) => h("span", {}, h("i", `key ${kind}`), label));
  return h("div", "legend", keys);
}

/** @param {string[]} warnings */
export const notices = (warnings) =>
  [...new Set(warnings)].map((warning) => h("p", "notice", sentence(warning)));

/** @param {string} title @param {string} text */
export const empty = (title, text) =>
  h("div", "empty", h("strong", {}, title), h("p", {}, sentence(text)));

/** @param {string[]} titles @param {Child} rows @param {string} kind */
export function table(titles, rows, kind = "") {
  const head = titles.map((title) => h("th", { scope: "col" }, title));
  return h("table", kind, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
}

/** @param {Child[]} cells */
export const tableRow = (...cells) =>
  h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );

/** @param {{lag?: number, objective?: number}} figures in seconds */
export function lagMeter({ lag, objective }) {
  if (lag === undefined) return h("span", "muted", UNKNOWN);
  if (!objective) return h("span", {}, duration(lag));
  const share = lag / objective;
  const level = share > 1 ? "critical" : share > 0.7 ? "warning" : "healthy";
  return h(
    "div",
    `lag ${level}`,
    h("b", {}, duration(lag)),
    h("span", "muted", ` of ${duration(objective)}`),
    h("div", "meter", h("i", { style: `width: ${Math.min(share, 1) * 100}%` })),
  );
}
