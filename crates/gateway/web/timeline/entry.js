// One decision, which opens to its numbers.

import { h } from "../lib/dom.js";
import { clock, millis, moment, sentence, words } from "../lib/format.js";
import { jobLink } from "../lib/widgets.js";
import { facts } from "./facts.js";
import { kindOf } from "./kind.js";

/** @param {v1.Event} event @param {string} traceUrl @param {boolean} namesJob */
export function entry(event, traceUrl, namesJob) {
  const time = millis(event.time);
  // Some events are of a cluster, as `CLUSTER/`, or of a worker.
  const subject = /\/./.test(event.job)
    ? jobLink(event.job)
    : h("span", "name", event.worker_changed?.name ?? event.job.replace("/", ""));
  const summary = h(
    "summary",
    {},
    h("time", { datetime: event.time }, clock(time)),
    h("i", "dot"),
    h(
      "div",
      {},
      h(
        "div",
        "title",
        h("b", {}, title(event)),
        namesJob && subject,
        event.asked_by && h("span", "muted", `by ${event.asked_by}`),
      ),
      h("div", "text", sentence(event.reason?.text)),
    ),
  );
  const details = facts(event.reason?.facts ?? {}, [
    ["Time", moment(time)],
    ["Trace", trace(event.trace_id, traceUrl)],
  ]);
  return h("details", `entry ${kindOf(event)}`, summary, details);
}

/** A proposal is not yet an action, and must not read like one. @param {v1.Event} event */
const title = ({ reason, rescale_proposed }) =>
  words(`${rescale_proposed ? "proposed: " : ""}${reason?.code ?? ""}`);

/** @param {string} id @param {string} template */
function trace(id, template) {
  if (!id) return h("span", "muted", "None was exported");
  if (!template) return h("code", {}, id);
  const href = template.replaceAll("{trace_id}", encodeURIComponent(id));
  return h("a", { href, target: "_blank", rel: "noreferrer", title: id }, "Open the trace ↗");
}
