// The API's values, as people read them.

import { h } from "./dom.js";

/** Stands for a value that is not known. */
export const UNKNOWN = "–";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const full = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/** @param {number} value */
export const number = (value) => full.format(value);

/** @param {number} value */
export const short = (value) => compact.format(value).replace("K", "k");

/** @param {number | undefined} value records a second */
export const rate = (value) => (value === undefined ? UNKNOWN : `${short(value)}/s`);

/** @param {number} share from 0 to 1 */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} amount @param {string} noun */
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {string | undefined} duration as protobuf's JSON has it: `1.5s` */
export const seconds = (duration) => (duration ? Number.parseFloat(duration) : undefined);

/** @param {number | undefined} total seconds */
export function duration(total) {
  if (total === undefined) return UNKNOWN;
  if (total < 10) return `${Number(Math.max(total, 0).toFixed(1))} s`;
  if (total < 119.5) return `${Math.round(total)} s`;
  if (total < 2 * 3600) return `${Number((total / 60).toFixed(total < 600 ? 1 : 0))} min`;
  if (total < 2 * 86400) return `${Number((total / 3600).toFixed(1))} h`;
  return `${Math.round(total / 86400)} d`;
}

/** @param {string | undefined} time */
export const millis = (time) => (time ? Date.parse(time) : 0);

/** @param {string | undefined} time */
export const age = (time) => duration(Math.round((Date.now() - millis(time)) / 1000));

/** @param {Intl.DateTimeFormatOptions} parts */
const inLocalTime = (parts) => new Intl.DateTimeFormat("en-GB", parts).format;

export const clock = inLocalTime({ timeStyle: "medium" });
export const hourAndMinute = inLocalTime({ timeStyle: "short" });
export const day = inLocalTime({ weekday: "short", day: "numeric", month: "short" });
export const moment = inLocalTime({ dateStyle: "medium", timeStyle: "long" });

/** @param {string} text */
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** `Budget spent` for `budget_spent`. @param {string} code */
export const words = (code) => capital(code.replaceAll("_", " "));

/** `Running` for `JOB_STATE_RUNNING`. @param {string} constant */
export const lastWord = (constant) => capital(constant.replace(/.*_/, "").toLowerCase());

/** A reason's text, with its `quoted` parts set as code. @param {string | undefined} text */
export function sentence(text = "") {
  // A first word such as `job.autoscaler.enabled` keeps its case.
  const parts = text.replace(/^[a-z]+[ :;]|^[a-z]+$/, capital).split(/`([^`]+)`/);
  return parts.map((part, index) => (index % 2 ? h("code", {}, part) : part));
}
