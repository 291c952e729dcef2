// What the autoscaler makes of each vertex, the most pressing first.

import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";

const MOST_SHOWN = 4;

/** In order of urgency. @type {Record<string, {level: string, badge?: string}>} */
export const FINDINGS = {
  bottleneck: { level: "critical", badge: "Bottleneck" },
  at_ceiling: { level: "critical", badge: "Bottleneck, cannot grow" },
  backpressured: { level: "warning" },
  undersized: { level: "changing" },
  oversized: { level: "changing", badge: "Oversized" },
};

/** @param {v1.Job} job */
export function findings(job) {
  const found = job.assessment?.vertices.map((vertex) => vertex.finding) ?? [];
  const items = Object.entries(FINDINGS).flatMap(([code, { level }]) =>
    found.filter((finding) => finding?.code === code).map((finding) => ({ level, ...finding })),
  );
  return items.slice(0, MOST_SHOWN).map(({ level, text }) => h("li", level, sentence(text)));
}

/** The sentence about it, while the job runs. @param {v1.Job} job */
export function bottleneck({ state, assessment }) {
  const vertices = state === "JOB_STATE_RUNNING" ? assessment?.vertices : undefined;
  const found = vertices?.find((it) => FINDINGS[it.finding?.code ?? ""]?.level === "critical");
  return found?.finding?.text;
}
