// A job's traffic, lag and size over time, marked with its rescales and incidents.

import { call, messageOf } from "../lib/api.js";
import { h, on, patch } from "../lib/dom.js";
import { duration, millis, number, rate, seconds } from "../lib/format.js";
import { card, choice, legend } from "../lib/widgets.js";
import { isRescale } from "../timeline/kind.js";
import { TimeChart } from "./time-chart.js";

/** @type {[seconds: string, label: string][]} */
const SPANS = [
  ["900", "15 min"],
  ["3600", "1 h"],
  ["10800", "3 h"],
  ["86400", "24 h"],
  ["604800", "7 d"],
];

export class Charts {
  #span = "3600";
  #spans = h("div");
  /** @type {v1.Series | undefined} */
  #series;
  /** @type {import("./time-chart.js").Mark[]} */
  #marks = [];
  /** @type {number | undefined} */
  #objective;
  #charts = [
    new TimeChart("Records a second", rate, [
      { kind: "arrivals", label: "Arrivals", of: (point) => point.arrivals, filled: true },
      { kind: "forecast", label: "Forecast", of: (point) => point.forecast, dashed: true },
      { kind: "capacity", label: "Capacity", of: (point) => point.capacity },
    ]),
    new TimeChart("Lag", duration, [
      { kind: "lag", label: "Lag", of: (point) => point.lag_seconds, filled: true },
      { kind: "objective", label: "Objective", of: () => this.#objective, dashed: true },
    ]),
    new TimeChart("Parallelism", number, [
      { kind: "slots", label: "Slots", of: (point) => point.slots, stepped: true, filled: true },
      { kind: "tasks", label: "Tasks", of: (point) => point.tasks, stepped: true },
    ]),
  ];
  element = card(
    "Over time",
    [
      legend([
        ["rescale", "Rescale"],
        ["incident", "Incident"],
      ]),
      this.#spans,
    ],
    h(
      "div",
      "charts",
      this.#charts.map((chart) => chart.element),
    ),
  );

  /** @param {import("../lib/live.js").Live} live @param {string} job */
  constructor(live, job) {
    const problem = h("p", "notice");
    this.element.append(problem);
    // The page is worth showing without its charts, so their failure is told here.
    const refresh = live.poll(10_000, async (signal) => {
      try {
        const request = { job, span: `${this.#span}s` };
        this.#series = (await call("ControlService/GetSeries", request, { signal })).series;
        patch(problem);
      } catch (error) {
        if (signal.aborted) return;
        patch(problem, `These charts are not up to date: ${messageOf(error)}`);
      }
      this.#draw();
    });
    on(this.element, "span", (span) => {
      this.#span = span;
      this.#draw();
      refresh();
    });
    addEventListener("themechange", () => this.#draw(), { signal: live.signal });
    live.signal.addEventListener("abort", () => {
      for (const chart of this.#charts) chart.destroy();
    });
  }

  /** @param {v1.Event[]} events @param {v1.Incident[]} incidents */
  mark(events, incidents) {
    const marks = [
      ...events.filter(isRescale).map(({ time, reason }) => ({
        kind: "rescale",
        time: millis(time),
        until: millis(time),
        text: reason?.text ?? "",
      })),
      ...incidents.map(({ start_time, end_time, what }) => ({
        kind: "incident",
        time: millis(start_time),
        until: end_time ? millis(end_time) : Number.MAX_SAFE_INTEGER,
        text: what?.text ?? "",
      })),
    ];
    if (JSON.stringify(marks) === JSON.stringify(this.#marks)) return;
    this.#marks = marks;
    this.#draw();
  }

  /** @param {number | undefined} objective in seconds */
  setObjective(objective) {
    if (objective === this.#objective) return;
    this.#objective = objective;
    this.#draw();
  }

  #draw() {
    patch(this.#spans, choice("span", SPANS, this.#span));
    const points = this.#series?.points ?? [];
    const to = Math.max(Date.now(), millis(points.at(-1)?.time));
    // A young job fills the width.
    const from = Math.max(
      to - Number(this.#span) * 1000,
      Math.min(millis(points[0]?.time), to - 60_000),
    );
    const stepMs = (seconds(this.#series?.step) ?? 0) * 1000;
    for (const chart of this.#charts) chart.draw({ points, from, to, stepMs, marks: this.#marks });
  }
}
