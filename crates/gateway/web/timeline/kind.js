// What sort of thing an event is.

import { STATES } from "../standing.js";

const RESCALES = ["rescaled", "resized_elsewhere"];
const NEWS = ["discovered", "running", "advice"];

/** A level of `standing.js`, or `hold` for a decision not to act. @param {v1.Event} event */
export function kindOf(event) {
  if (event.reason?.code === "advice") return "changing";
  const change = event.job_changed ?? event.worker_changed;
  if (change) {
    const level = STATES[change.state];
    return level && level !== "ended" ? level : "changing";
  }
  if (event.failure_detected) return "critical";
  const diagnosis = event.health_diagnosed?.kind;
  if (diagnosis) return diagnosis === "INCIDENT_KIND_UNSPECIFIED" ? "hold" : "warning";
  if (event.concerns_raised?.concerns.length) return "warning";
  return event.rescale_proposed ? "changing" : "hold";
}

/** Whether it changed the job, and did not only find it running or give advice. @param {v1.Event} event */
export const isAction = (event) =>
  Boolean(event.job_changed) && !NEWS.includes(event.reason?.code ?? "");

/** @param {v1.Event} event */
export const isRescale = (event) => RESCALES.includes(event.reason?.code ?? "");
