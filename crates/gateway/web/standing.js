// How a job stands, in the order that someone on call asks: is it in trouble, why, and what does
// Weir do about it?

import { gravity } from "./incidents.js";
import { age, duration, lastWord, millis, seconds } from "./lib/format.js";

/** Worst first. */
export const LEVELS = /** @type {const} */ ([
  "critical",
  "warning",
  "changing",
  "healthy",
  "ended",
]);

/** @typedef {(typeof LEVELS)[number]} Level */
/**
 * @typedef {object} Verdict
 * @property {Level} level
 * @property {string} label
 * @property {string} why
 * @property {string} [response] what Weir does, or why it does nothing
 * @property {string} [since]
 */
/** @typedef {Verdict & {job: v1.Job, lag?: number, objective?: number}} Standing */

/**
 * A state that is not listed is a passing one.
 * @type {Partial<Record<v1.JobState | v1.WorkerState, Level>>}
 */
export const STATES = {
  JOB_STATE_FAILED: "critical",
  JOB_STATE_LOST: "critical",
  JOB_STATE_FAILING: "critical",
  JOB_STATE_RECOVERING: "critical",
  JOB_STATE_UNREACHABLE: "warning",
  JOB_STATE_RESTARTING: "warning",
  JOB_STATE_WAITING: "warning",
  JOB_STATE_RUNNING: "healthy",
  JOB_STATE_FINISHED: "ended",
  JOB_STATE_CANCELLED: "ended",
  JOB_STATE_SUSPENDED: "ended",
  WORKER_STATE_LOST: "critical",
  WORKER_STATE_SUSPECT: "warning",
  WORKER_STATE_READY: "healthy",
};

/** The autoscaler's reasons that do not mean that all is well. @type {Record<string, [Level, string]>} */
const ASSESSED = {
  limited: ["warning", "At its limit"],
  at_quota: ["warning", "At its quota"],
  no_free_slots: ["warning", "Short of slots"],
  memory_pressure: ["warning", "Short of memory"],
  blocked: ["changing", "Backpressured"],
  stuck: ["warning", "Stuck"],
  metrics_stale: ["warning", "No metrics"],
  riding_out: ["changing", "Catching up"],
  draining: ["changing", "Catching up"],
  // Nothing has been measured, so nothing says that the job is healthy.
  "": ["healthy", "Running"],
  disabled: ["healthy", "Running"],
  not_running: ["healthy", "Running"],
  metrics_missing: ["healthy", "Running"],
  stabilizing: ["healthy", "Running"],
  collecting: ["healthy", "Running"],
};

/** A start or a rescale that takes longer than this is waiting for something. */
const PASSING_MS = 5 * 60_000;

/** @param {v1.Job} job @returns {Standing} */
export function standingOf(job) {
  const runs = job.state === "JOB_STATE_RUNNING";
  const figures = {
    lag: runs ? seconds(job.assessment?.lag) : undefined,
    objective: seconds(job.assessment?.lag_objective),
  };
  const own = runs ? running(job, figures) : notRunning(job);
  const verdict = job.incident ? withIncident(own, job.incident, job) : own;
  const { pause } = job;
  const paused =
    pause &&
    `takes no action, being paused for ${age(pause.since)}${pause.note && `: ${pause.note}`}`;
  return { job, ...figures, ...verdict, response: paused ?? verdict.response };
}

/**
 * An incident speaks for the job unless its state is worse, or says that it is down.
 * @param {Verdict} own @param {v1.Incident} incident @param {v1.Job} job @returns {Verdict}
 */
function withIncident(own, incident, job) {
  const found = gravity(incident);
  const runs = job.state === "JOB_STATE_RUNNING";
  const worse = LEVELS.indexOf(own.level) - LEVELS.indexOf(found.level);
  if (worse < 0 || (worse === 0 && !runs)) return own;
  const hasActed = millis(job.since) > millis(incident.notice_time) || !runs;
  return {
    ...found,
    why: incident.what?.text ?? "",
    response: hasActed ? job.reason?.text : undefined,
    since: incident.start_time,
  };
}

/** @param {v1.Job} job @returns {Verdict} */
function notRunning(job) {
  const passing = Date.now() - millis(job.since) < PASSING_MS;
  return {
    level: STATES[job.state] ?? (passing ? "changing" : "warning"),
    label: lastWord(job.state),
    why: job.reason?.text ?? "",
    response: recovery(job),
    since: job.since,
  };
}

/** @param {v1.Job} job */
function recovery({ state, restarts }) {
  if (state === "JOB_STATE_FAILED") return "leaves it down until a person acts";
  if (state === "JOB_STATE_UNREACHABLE") return "does nothing until the cluster answers";
  if (!restarts?.next_attempt_time) return undefined;
  const wait = Math.round((millis(restarts.next_attempt_time) - Date.now()) / 1000);
  return `starts attempt ${restarts.attempts} ${wait > 0 ? `in ${duration(wait)}` : "now"}`;
}

/** @param {v1.Job} job @param {{lag?: number, objective?: number}} figures @returns {Verdict} */
function running(job, figures) {
  const { code = "", text = job.reason?.text ?? "" } = job.assessment?.reason ?? {};
  const proposes = Object.keys(job.assessment?.proposal ?? {}).length > 0;
  const blocker = proposes ? job.cannot_rescale : undefined;
  const held = blocker && `holds back, because ${blocker.text}. It would ${text}`;
  const response = held ?? (proposes ? `is about to ${text}` : text);
  if (isBehind(figures)) {
    const [lag, objective] = [figures.lag, figures.objective].map(duration);
    const why = `${lag} behind, against an objective of ${objective}`;
    return { level: "critical", label: "Behind", why, response };
  }
  if (proposes) {
    const why = `${grows(job) ? "smaller" : "larger"} than its load calls for`;
    return held && grows(job)
      ? { level: "warning", label: "Undersized", why, response }
      : { level: "healthy", label: "Healthy", why, response };
  }
  const [level, label] = ASSESSED[code] ?? ["healthy", "Healthy"];
  return { level, label, why: text };
}

/** @param {v1.Job} job */
const grows = ({ vertices, assessment }) =>
  vertices.some(({ id, parallelism }) => (assessment?.proposal[id] ?? 0) > parallelism);

/** @param {{lag?: number, objective?: number}} figures */
export const isBehind = ({ lag = 0, objective }) => Boolean(objective && lag > objective);

/** @param {Standing} standing */
export const needsAttention = ({ level }) => level === "critical" || level === "warning";

/** The slots that the autoscaler's proposal would add or, if negative, free. @param {v1.Job} job */
export const slotsChange = (job) => (job.assessment?.proposed_slots ?? job.slots) - job.slots;

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** A job that is down or has an incident comes before one that is behind. Healthy jobs keep their places. @param {Standing} standing */
const urgency = (standing) => {
  if (standing.since) return Number.MAX_VALUE;
  return isBehind(standing) ? (standing.lag ?? 0) / (standing.objective ?? 1) : 0;
};

/** @param {Standing} a @param {Standing} b */
export const worstFirst = (a, b) =>
  LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level) ||
  urgency(b) - urgency(a) ||
  millis(b.since) - millis(a.since) ||
  byName(a.job.name, b.job.name);
