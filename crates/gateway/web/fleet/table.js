// One row a job: how it stands, why, and what Weir does about it.

import { h } from "../lib/dom.js";
import { age, lastWord, number, sentence, UNKNOWN } from "../lib/format.js";
import { jobHref, lagMeter, pill, table } from "../lib/widgets.js";
import { slotsChange } from "../standing.js";

/** @import { Standing } from "../standing.js" */

/** @param {Standing[]} fleet */
export const jobTable = (fleet) =>
  table(["Health", "Job", "What is happening", "Lag", "Slots"], fleet.map(row), "fleet");

/** @param {Standing} standing */
function row(standing) {
  const { job, level, why, response, since } = standing;
  return h(
    "tr",
    level,
    h("td", {}, pill(standing), since && h("div", "note", `for ${age(since)}`)),
    h(
      "td",
      {},
      h("a", { class: "name", href: jobHref(job.id), title: job.name }, job.name),
      h(
        "div",
        "note",
        `${job.cluster} · ${lastWord(job.mode).toLowerCase()}${job.pause ? " · paused" : ""}`,
      ),
    ),
    h(
      "td",
      {},
      h("div", "why clamp", sentence(why)),
      response && h("div", "note clamp", h("span", "by", "Weir"), sentence(response)),
    ),
    h("td", {}, lagMeter(standing)),
    h("td", {}, slots(job)),
  );
}

/** @param {v1.Job} job */
function slots(job) {
  if (job.slots === 0) return h("span", "muted", UNKNOWN);
  const change = slotsChange(job);
  return [
    h("b", {}, number(job.slots)),
    change < 0 && h("div", "note saving", `would save ${number(-change)}`),
    change > 0 && h("div", "note", `needs ${number(change)} more`),
  ];
}
