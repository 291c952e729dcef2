// A job's graph, its regions, and the blast radius of a task.

import { call, hasCode } from "../lib/api.js";
import { h, on, patch, svg } from "../lib/dom.js";
import { count, lastWord, number } from "../lib/format.js";
import { card, empty, legend } from "../lib/widgets.js";
import { findings } from "./findings.js";
import { VERTEX_WIDTH, vertexCard, vertexHeight } from "./vertex.js";

/** Below this, text is too small to read, and the graph scrolls instead. */
const SMALLEST_ZOOM = 0.7;

export class Graph {
  #canvas = h("div", "graph");
  #caption = h("div", "blast");
  #findings = h("ul", "findings");
  element = card(
    "Graph",
    legend([
      ["busy", "Busy"],
      ["backpressured", "Backpressured"],
      ["idle", "Idle"],
    ]),
    this.#canvas,
    this.#caption,
    this.#findings,
  );
  /** @type {{shape: string, layout?: v1.LayOutGraphResponse} | undefined} */
  #laidOut;
  /** @type {v1.TaskName | undefined} */
  #picked;

  /** @param {() => void} refresh */
  constructor(refresh) {
    on(this.#canvas, "subtask", (index, { dataset: { vertex = "" } }) => {
      const subtask = Number(index);
      const again = this.#picked?.vertex === vertex && this.#picked.subtask === subtask;
      this.#picked = again ? undefined : { vertex, subtask };
      refresh();
    });
    on(this.#caption, "clear", () => {
      this.#picked = undefined;
      refresh();
    });
    this.#caption.addEventListener("change", ({ target }) => {
      if (this.#picked && target instanceof HTMLInputElement && target.reportValidity()) {
        this.#picked = { ...this.#picked, subtask: target.valueAsNumber };
        refresh();
      }
    });
  }

  /** @param {v1.Job} job @param {AbortSignal} signal */
  async show(job, signal) {
    patch(this.#findings, findings(job));
    if (job.vertices.length === 0) {
      patch(this.#caption);
      return patch(this.#canvas, empty("No graph", "Weir has not seen the job's tasks."));
    }
    const failed = this.#picked;
    // A rescale may have taken the task away.
    const vertex = job.vertices.find(
      (it) => it.id === failed?.vertex && failed.subtask < it.parallelism,
    );
    const picked = vertex && failed;
    const [layout, regions] = await Promise.all([
      this.#layOut(job, signal),
      call("DashboardService/GetRegions", { job: job.id, failed: picked }, { signal }).catch(
        unless("InvalidArgument"),
      ),
    ]);
    const cards = job.vertices.map(vertexCard(job, regions, picked));
    const isFirst = !this.#canvas.querySelector(".vertex");
    patch(this.#canvas, layout ? this.#drawing(job, layout, cards) : h("div", "unlinked", cards));
    if (isFirst) this.#centreBottleneck();
    this.#canvas.classList.toggle("has-pick", Boolean(picked && regions));
    patch(this.#caption, regions && (picked ? blast(job, regions, vertex, picked) : hint(regions)));
  }

  #centreBottleneck() {
    const card = this.#canvas.querySelector(".vertex.critical")?.getBoundingClientRect();
    if (!card) return;
    const frame = this.#canvas.getBoundingClientRect();
    this.#canvas.scrollBy(
      card.x - frame.x - (frame.width - card.width) / 2,
      card.y - frame.y - (frame.height - card.height) / 2,
    );
  }

  /** A graph that is too large has no layout. @param {v1.Job} job @param {AbortSignal} signal */
  async #layOut(job, signal) {
    const request = {
      nodes: job.vertices.length,
      node_width: VERTEX_WIDTH,
      node_height: vertexHeight(job),
      links: edges(job).map(({ from, to }) => ({ from, to })),
    };
    const shape = JSON.stringify(request);
    if (this.#laidOut?.shape !== shape) {
      const asked = call("DashboardService/LayOutGraph", request, { signal });
      this.#laidOut = { shape, layout: await asked.catch(unless("InvalidArgument")) };
    }
    return this.#laidOut.layout;
  }

  /** @param {v1.Job} job @param {v1.LayOutGraphResponse} layout @param {HTMLElement[]} cards */
  #drawing(job, { width, height, centres, routes }, cards) {
    centres.forEach(({ x, y }, at) => {
      cards[at]?.style.setProperty("left", `${x}px`);
      cards[at]?.style.setProperty("top", `${y}px`);
    });
    const arrows = edges(job).map(({ input, from, to }, at) => {
      const [start, end] = [centres[from], centres[to]];
      if (!start || !end) return undefined;
      const half = VERTEX_WIDTH / 2;
      const bends = routes[at]?.points.slice(1, -1) ?? [];
      const middle = bends[bends.length >> 1] ?? start;
      const label = input.blocking ? "blocking" : lastWord(input.ship).toLowerCase();
      const tip = { x: end.x - half, y: end.y };
      return svg(
        "g",
        input.blocking ? "edge blocking" : "edge",
        svg("path", { d: curve([{ x: start.x + half, y: start.y }, ...bends, tip]) }),
        svg("polygon", {
          points: `${tip.x},${tip.y} ${tip.x - 7},${tip.y - 4} ${tip.x - 7},${tip.y + 4}`,
        }),
        svg("text", { x: middle.x - 2, y: middle.y - 6 }, label),
      );
    });
    const room = this.#canvas.clientWidth - 32;
    const zoom = Math.min(1, Math.max(SMALLEST_ZOOM, room / width));
    return h(
      "div",
      { class: "drawing", style: `width: ${width}px; height: ${height}px; zoom: ${zoom}` },
      svg("svg", { width, height, "aria-hidden": "true" }, arrows),
      cards,
    );
  }
}

/** @param {string} code @returns {(error: unknown) => undefined} */
const unless = (code) => (error) => {
  if (!hasCode(error, code)) throw error;
};

/** @param {v1.Job} job */
function edges(job) {
  const positions = new Map(job.vertices.map((vertex, at) => [vertex.id, at]));
  return job.vertices.flatMap((vertex, to) =>
    vertex.inputs.map((input) => ({ input, from: positions.get(input.from) ?? to, to })),
  );
}

/** A path that passes each point level. @param {v1.Position[]} points */
function curve(points) {
  const segments = points.map(({ x, y }, at) => {
    const before = points[at - 1];
    if (!before) return `M${x} ${y}`;
    const middle = (before.x + x) / 2;
    return `C${middle} ${before.y} ${middle} ${y} ${x} ${y}`;
  });
  return segments.join("");
}

/** @param {v1.GetRegionsResponse} regions */
function hint({ regions }) {
  const colours = regions > 1 ? ", coloured by region" : "";
  return h(
    "p",
    "muted",
    h("b", {}, count(regions, "region")),
    `. Each square is a task${colours}. Pick one to see what its failure would restart.`,
  );
}

/** @param {v1.Job} job */
function failover({ worker_job, adaptive_scheduler }) {
  if (adaptive_scheduler) return "Flink's adaptive scheduler always restarts the whole job.";
  if (!worker_job) return "That is under Flink's default scheduler and region failover.";
  return worker_job.full_failover
    ? "The job's failover strategy is full."
    : "They share its region, or read what that region writes.";
}

/** @param {v1.Job} job @param {v1.GetRegionsResponse} regions @param {v1.Vertex} vertex @param {v1.TaskName} task */
function blast(job, regions, vertex, task) {
  const tasks = job.vertices.reduce((total, it) => total + it.parallelism, 0);
  const restarted = regions.vertices.reduce((total, it) => total + it.restarted.length, 0);
  const subtask = h("input", {
    type: "number",
    "aria-label": "Subtask",
    "data-key": `${task.vertex}:${task.subtask}`,
    value: task.subtask,
    min: 0,
    max: vertex.parallelism - 1,
    required: true,
  });
  return [
    h(
      "p",
      {},
      ["If subtask ", subtask, " of ", h("code", {}, vertex.name), " fails, "],
      h("b", {}, `${number(restarted)} of ${count(tasks, "task")}`),
      restarted === 1 ? " restarts. " : " restart. ",
      h("span", "muted", failover(job)),
    ),
    h("button", { class: "quiet", "data-clear": true }, "Clear"),
  ];
}
