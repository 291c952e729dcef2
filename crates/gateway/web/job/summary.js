// The top of a job's page: what is wrong, why, and what Weir did.

import { h } from "../lib/dom.js";
import {
  age,
  count,
  duration,
  lastWord,
  number,
  rate,
  sentence,
  short,
  UNKNOWN,
} from "../lib/format.js";
import { pill, tile } from "../lib/widgets.js";
import { isBehind, slotsChange } from "../standing.js";
import { isAction } from "../timeline/kind.js";
import { bottleneck } from "./findings.js";

/** @import { Standing } from "../standing.js" */

/** @param {Standing} standing */
export function heading(standing) {
  const { job } = standing;
  return [
    h("div", "crumbs", h("a", { href: "#/" }, "Jobs"), ` / ${job.cluster}`),
    h(
      "div",
      "title",
      h("h1", "name", job.name),
      pill(standing),
      h("span", "tag", lastWord(job.mode)),
      job.pause && h("span", "tag", "Paused"),
    ),
  ];
}

/** @param {Standing} standing @param {v1.Event[]} events newest first */
export function verdict({ job, level, why, response, since }, events) {
  const last = events.find(isAction);
  const unrecoverable =
    job.state === "JOB_STATE_RUNNING" && job.mode === "MODE_MANAGED" && job.cannot_recover;
  /** @param {string} label @param {string | undefined} text @param {string} [time] */
  const line = (label, text, time) =>
    text && [h("dt", {}, label), h("dd", {}, sentence(text), time && h("span", "when", time))];
  return h(
    "dl",
    `card verdict ${level}`,
    line("Now", why, since && `for ${age(since)}`),
    line("Why", bottleneck(job)),
    line("Weir", response),
    ![why, response].includes(last?.reason?.text) &&
      line("Last action", last?.reason?.text, `${age(last?.time)} ago`),
    unrecoverable && line("If it fails", `Weir cannot bring it back: ${unrecoverable.text}`),
  );
}

/** @param {Standing} standing */
export function figures(standing) {
  const { job, lag, objective } = standing;
  const sources = new Set(job.vertices.filter((it) => it.inputs.length === 0).map((it) => it.id));
  const measured = job.assessment?.vertices.filter((vertex) => sources.has(vertex.id)) ?? [];
  const backlog = total(measured.map((source) => source.pending_records));
  const change = slotsChange(job);
  const tasks = count(total(job.vertices.map((vertex) => vertex.parallelism)) ?? 0, "task");
  const advice = change < 0 ? `${-change} fewer would do` : `Needs ${change} more`;
  return h(
    "div",
    "tiles",
    tile(
      "Lag",
      duration(lag),
      lag === undefined
        ? "Not measured"
        : objective
          ? `Objective: ${duration(objective)}`
          : "No objective",
      isBehind(standing) ? "critical" : "",
    ),
    tile(
      "Arrivals",
      rate(total(measured.map((source) => source.demand))),
      backlog === undefined ? "Backlog unknown" : `${short(backlog)} waiting`,
    ),
    tile("Slots", number(job.slots), change === 0 ? job.slots > 0 && `For ${tasks}` : advice),
    tile(
      "Restart attempts",
      job.restarts?.attempts ?? UNKNOWN,
      hinted(job.restarts?.applies?.text),
    ),
    tile(
      "Restore point",
      h("span", "path", job.restore_point?.split("/").findLast(Boolean) ?? UNKNOWN),
      hinted(job.restore_point ?? "None known"),
    ),
  );
}

/** A note that may be cut short, and shows in full under the pointer. @param {string | undefined} text */
const hinted = (text) => h("span", { title: text }, sentence(text));

/** Unknown unless some part is known. @param {(number | undefined)[]} parts */
function total(parts) {
  const known = parts.filter((part) => part !== undefined);
  return known.length > 0 ? known.reduce((sum, part) => sum + part) : undefined;
}
