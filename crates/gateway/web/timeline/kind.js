// What sort of thing an event is.

/** @type {Partial<Record<v1.JobState | v1.WorkerState, string>>} */
const STATES = {
  JOB_STATE_FAILED: "critical",
  JOB_STATE_LOST: "critical",
  JOB_STATE_FAILING: "critical",
  JOB_STATE_RECOVERING: "critical",
  JOB_STATE_RESTARTING: "warning",
  JOB_STATE_UNREACHABLE: "warning",
  JOB_STATE_WAITING: "warning",
  JOB_STATE_RUNNING: "healthy",
  WORKER_STATE_LOST: "critical",
  WORKER_STATE_SUSPECT: "warning",
  WORKER_STATE_READY: "healthy",
};

const RESCALES = ["rescaled", "resized_elsewhere"];
const NEWS = ["discovered", "running", "advice"];

/** A level of `standing.js`, or `hold` for a decision not to act. @param {v1.Event} event */
export function kindOf(event) {
  if (event.reason?.code === "advice") return "changing";
  const change = event.job_changed ?? event.worker_changed;
  if (change) return STATES[change.state] ?? "changing";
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
