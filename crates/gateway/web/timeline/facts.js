// The numbers behind a reason. Each code has its own, so they are shown by name and shape.

import { h } from "../lib/dom.js";
import { duration, number, percent, rate, sentence, words } from "../lib/format.js";

/** @import { Child } from "../lib/dom.js" */

/** @type {[name: RegExp, format: (value: number) => string][]} */
const UNITS = [
  [
    /_s$|^(lag|objective|catch_up|age|duration|uptime|interval|measured|window|left|downtime)$/,
    duration,
  ],
  [/^(busy|backpressured|idle|target|floor|min|max|share|threshold)$/, percent],
  [/^(demand|capacity|arrivals|forecast|rate|carries)$/, rate],
  [/^(saving|price)$/, (value) => `${number(value)} slot-hours`],
];

/** @param {Record<string, any>} found @param {[string, Child][]} more @returns {HTMLElement} */
export function facts(found, more = []) {
  /** @type {[string, Child][]} */
  const known = Object.entries(found)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [words(name.replace(/_s$/, "")), show(name, value)]);
  const rows = [...known, ...more].map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", "facts", rows);
}

/** @param {string} name @param {any} value @returns {Child} */
function show(name, value) {
  if (typeof value === "number") {
    return (UNITS.find(([names]) => names.test(name))?.[1] ?? number)(value);
  }
  if (typeof value !== "object" || value === null) return String(value);
  if (Array.isArray(value)) return value.map((item) => h("div", {}, show(name, item)));
  // A change of size, the list of them, and a reason within a reason.
  if (["name", "from", "to"].every((key) => key in value)) {
    return [h("code", {}, value.name), ` ${value.from} → ${value.to}`];
  }
  if (Array.isArray(value.vertices) && "more" in value) {
    return [h("div", {}, show(name, value.vertices)), value.more > 0 && `and ${value.more} more`];
  }
  if ("text" in value && "facts" in value) return [sentence(value.text), facts(value.facts)];
  const { code, ...rest } = value;
  return [code && words(code), Object.keys(rest).length > 0 && facts(rest)];
}
