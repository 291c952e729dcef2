// One vertex of the graph: its size, where its time goes, and its tasks.

import { h } from "../lib/dom.js";
import { lastWord, number, percent, rate } from "../lib/format.js";
import { FINDINGS } from "./findings.js";

export const VERTEX_WIDTH = 216;
const TASKS_A_ROW = 12;
const MOST_TASKS_SHOWN = 4 * TASKS_A_ROW;
const REGION_COLOURS = 6;

/** All of a job's cards have the height that the fullest needs. @param {v1.Job} job */
export function vertexHeight(job) {
  const most = Math.max(1, ...job.vertices.map((vertex) => vertex.parallelism));
  return 104 + 16 * Math.ceil(Math.min(most, MOST_TASKS_SHOWN) / TASKS_A_ROW);
}

/**
 * @param {v1.Job} job
 * @param {v1.GetRegionsResponse | undefined} regions
 * @param {v1.TaskName | undefined} picked
 * @returns {(vertex: v1.Vertex) => HTMLElement}
 */
export function vertexCard(job, regions, picked) {
  const assessments = new Map(job.assessment?.vertices.map((it) => [it.id, it]));
  const regionsOf = new Map(regions?.vertices.map((it) => [it.id, it]));
  const statuses = new Map(job.worker_job?.tasks.map((it) => [`${it.vertex}:${it.subtask}`, it]));
  const style = `width: ${VERTEX_WIDTH}px; height: ${vertexHeight(job)}px`;

  /** @param {v1.Vertex} vertex */
  function tasks({ id, name, parallelism }) {
    const { regions = [], restarted = [] } = regionsOf.get(id) ?? {};
    const restarts = new Set(restarted);
    const shown = parallelism > MOST_TASKS_SHOWN ? MOST_TASKS_SHOWN - 4 : parallelism;
    const squares = regions.slice(0, shown).map((region, subtask) => {
      const status = statuses.get(`${id}:${subtask}`);
      const phase = status && lastWord(status.phase).toLowerCase();
      const where = status?.worker && `on ${status.worker}`;
      return h("button", {
        class: `task region-${region % REGION_COLOURS} ${restarts.has(subtask) ? "restarts" : ""}`,
        "data-vertex": id,
        "data-subtask": subtask,
        "data-phase": phase,
        "aria-pressed": String(picked?.vertex === id && picked.subtask === subtask),
        title: [`${name} #${subtask}`, `region ${region}`, phase, where].filter(Boolean).join(", "),
      });
    });
    return h("div", "tasks", squares, parallelism > shown && `+${number(parallelism - shown)}`);
  }

  return (vertex) => {
    const assessment = assessments.get(vertex.id);
    const finding = FINDINGS[assessment?.finding?.code ?? ""];
    const wanted = assessment && assessment.wanted !== assessment.parallelism && assessment.wanted;
    return h(
      "div",
      { class: `vertex ${finding?.level ?? ""}`, style },
      finding?.badge && h("span", "badge", finding.badge),
      h(
        "div",
        "head",
        h("b", { class: "name", title: vertex.name }, vertex.name),
        h(
          "span",
          {
            class: "size",
            title: wanted ? "Its parallelism, and what its load calls for" : "Its parallelism",
          },
          `×${vertex.parallelism}`,
          wanted && h("em", {}, ` → ${wanted}`),
        ),
      ),
      h("div", "note", load(assessment)),
      times(assessment),
      tasks(vertex),
    );
  };
}

/** @param {v1.VertexAssessment | undefined} assessment */
function load(assessment) {
  if (assessment?.demand === undefined) return "Not measured";
  const { demand, capacity } = assessment;
  return `${rate(demand)} in${capacity === undefined ? "" : ` · can take ${rate(capacity)}`}`;
}

/** @param {v1.VertexAssessment | undefined} assessment */
function times(assessment) {
  const shares = /** @type {const} */ (["busy", "backpressured", "idle"]).flatMap((kind) => {
    const share = assessment?.[kind];
    return share === undefined ? [] : { kind, share };
  });
  const bars = shares.map(({ kind, share }) =>
    h("i", { class: kind, style: `flex: ${share * 100}` }),
  );
  const labels = shares.map(({ kind, share }) =>
    h("span", { title: kind }, h("i", `key ${kind}`), percent(share)),
  );
  return [h("div", "times", bars), h("div", "legend", labels)];
}
