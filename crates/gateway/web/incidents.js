// Incidents: how grave one is, and a list in which each opens to what Weir did.

import { h } from "./lib/dom.js";
import {
  age,
  clock,
  count,
  day,
  duration,
  millis,
  seconds,
  sentence,
  words,
} from "./lib/format.js";
import { jobLink, pill } from "./lib/widgets.js";
import { facts } from "./timeline/facts.js";

/** @type {Record<string, import("./standing.js").Level>} */
const LEVELS = { SEVERITY_CRITICAL: "critical", SEVERITY_WARNING: "warning" };

/** @param {v1.Incident} incident */
export const gravity = ({ kind, severity }) => ({
  level: LEVELS[severity] ?? "changing",
  label: words(kind.replace("INCIDENT_KIND_", "").toLowerCase()),
});

/**
 * @param {v1.Incident[]} incidents
 * @param {Element} list where they go. One that is open there stays so, even if it has moved.
 * @param {boolean} namesJob
 */
export function incidentEntries(incidents, list, namesJob) {
  const opened = new Set(
    [...list.querySelectorAll("[open]")].map((it) => it.getAttribute("data-key")),
  );
  return incidents.map((incident) => entry(incident, opened.has(incident.id), namesJob));
}

/** @param {v1.Incident} incident @param {boolean} open @param {boolean} namesJob */
function entry(incident, open, namesJob) {
  const { level, label } = gravity(incident);
  const start = millis(incident.start_time);
  const title = h(
    "div",
    "title",
    pill({ level: incident.end_time ? "ended" : level, label }),
    incident.job ? namesJob && jobLink(incident.job) : h("span", "name", incident.cluster),
    h("span", "note", `${day(start)} ${clock(start)} · ${outcome(incident)}`),
  );
  const text = h("div", "text", sentence(incident.what?.text));
  const summary = h("summary", {}, h("div", {}, title, text));
  const known = {
    cause: incident.cause ?? null,
    affected: incident.affected.join(", ") || null,
    jobs:
      incident.job_count > 0
        ? `${count(incident.job_count, "job")}: ${incident.jobs.join(", ")}`
        : null,
    flink_restarts: incident.flink_restarts || null,
    ...incident.what?.facts,
  };
  /** @type {Parameters<typeof facts>[1]} */
  const steps = incident.steps.map(({ time, reason }) => [
    clock(millis(time)),
    sentence(reason?.text),
  ]);
  return h(
    "details",
    { class: "entry brief", "data-key": incident.id, open },
    summary,
    facts(known, steps),
  );
}

/** @param {v1.Incident} incident */
function outcome({ start_time, end_time, time_to_recover }) {
  if (!end_time) return `open for ${age(start_time)}`;
  return time_to_recover ? `recovered in ${duration(seconds(time_to_recover))}` : "closed";
}
