// The fleet in four figures.

import { h } from "../lib/dom.js";
import { count, number, percent, UNKNOWN } from "../lib/format.js";
import { tile } from "../lib/widgets.js";
import { isBehind, needsAttention, slotsChange } from "../standing.js";

/** @import { Standing } from "../standing.js" */

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {Standing[]} fleet worst first */
export const totals = (fleet) =>
  h("div", "tiles", attention(fleet), lag(fleet), slots(fleet), savings(fleet));

/** @param {Standing[]} fleet */
function attention(fleet) {
  const troubled = fleet.filter(needsAttention);
  const kinds = [...Map.groupBy(troubled, ({ label }) => label.toLowerCase())];
  return tile(
    "Need attention",
    [number(troubled.length), h("small", {}, ` of ${count(fleet.length, "job")}`)],
    kinds.map(([label, jobs]) => `${number(jobs.length)} ${label}`).join(", ") || "All is well",
    troubled[0]?.level ?? "healthy",
  );
}

/** @param {Standing[]} fleet */
function lag(fleet) {
  const label = "Within their lag objective";
  const measured = fleet.filter(({ lag, objective }) => lag !== undefined && objective);
  if (measured.length === 0) return tile(label, UNKNOWN, "No job reports lag against one");
  const behind = measured.filter(isBehind).length;
  return tile(
    label,
    [number(measured.length - behind), h("small", {}, ` of ${number(measured.length)}`)],
    behind > 0 ? `${number(behind)} behind` : "None is behind",
  );
}

/** @param {Standing[]} fleet */
function slots(fleet) {
  const jobs = fleet.map(({ job }) => job).filter((job) => job.slots > 0);
  const clusters = new Set(jobs.map((job) => job.cluster)).size;
  return tile(
    "Slots used",
    number(sum(jobs.map((job) => job.slots))),
    `By ${count(jobs.length, "job")} on ${count(clusters, "cluster")}`,
  );
}

/** @param {Standing[]} fleet */
function savings(fleet) {
  const label = "Advised jobs would save";
  const advised = fleet.map(({ job }) => job).filter((job) => job.mode === "MODE_ADVISED");
  const used = sum(advised.map((job) => job.slots));
  if (used === 0) return tile(label, UNKNOWN, "No running job is only advised");
  const changes = advised.map(slotsChange);
  const saved = sum(changes.map((change) => Math.max(-change, 0)));
  const lacking = sum(changes.map((change) => Math.max(change, 0)));
  return tile(
    label,
    [number(saved), h("small", {}, saved === 1 ? " slot" : " slots")],
    `${percent(saved / used)} of their ${number(used)}${lacking > 0 ? `; some need ${number(lacking)} more` : ""}`,
  );
}
