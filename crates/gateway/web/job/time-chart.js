// Lines over time, drawn by Chart.js. It paints on a canvas, where text is never markup.

import { h, patch } from "../lib/dom.js";
import { clock, day, duration, hourAndMinute, millis, moment } from "../lib/format.js";
import { legend } from "../lib/widgets.js";

/** @import * as ChartJs from "chart.js" */
/** @typedef {{kind: string, time: number, until: number, text: string}} Mark */
/** @typedef {{points: v1.Point[], from: number, to: number, stepMs: number, marks: Mark[]}} Data */
/**
 * @typedef {object} Line
 * @property {string} kind names its colour in the theme
 * @property {string} label
 * @property {(point: v1.Point) => number | undefined} of
 * @property {boolean} [filled]
 * @property {boolean} [dashed]
 * @property {boolean} [stepped]
 */

const { Chart } = /** @type {{Chart: typeof ChartJs.Chart}} */ (/** @type {unknown} */ (window));

/** The seconds between ticks that read well on a clock. */
const ROUND_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800,
];
const MARK_WITHIN_PX = 8;
const LONGEST_MARK = 70;

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @param {number} seconds @param {number} most */
const roundStep = (seconds, most) => ROUND_SECONDS.find((step) => seconds / step <= most);

export class TimeChart {
  #canvas;
  #legend = h("div");
  #plot;
  #format;
  #lines;
  /** @type {ChartJs.Chart<"line"> | undefined} */
  #chart;
  /** @type {Mark[]} */
  #marks = [];

  /** @param {string} title @param {(value: number) => string} format @param {Line[]} lines */
  constructor(title, format, lines) {
    this.#format = format;
    this.#lines = lines;
    this.#canvas = h("canvas", { role: "img", "aria-label": title });
    this.#plot = h("div", "plot", this.#canvas);
    this.element = h("figure", {}, h("figcaption", {}, title, this.#legend), this.#plot);
  }

  destroy() {
    this.#chart?.destroy();
  }

  /** @param {Data} data */
  draw(data) {
    if (!this.element.isConnected) return;
    const lines = this.#lines.filter((line) => data.points.some((it) => line.of(it) !== undefined));
    patch(this.#legend, legend(lines.map(({ kind, label }) => [kind, label])));
    this.#plot.classList.toggle("blank", lines.length === 0);
    this.#marks = data.marks.filter(({ until }) => until >= data.from);
    this.#chart ??= new Chart(this.#canvas, {
      type: "line",
      data: { datasets: [] },
      plugins: [{ id: "marks", afterDatasetsDraw: (chart) => this.#drawMarks(chart) }],
    });
    const times = data.points.map((point) => millis(point.time));
    const longestGap = 3 * Math.max(data.stepMs, usualGap(times));
    this.#chart.data.datasets = lines.map((line) => ({
      label: line.label,
      data: data.points.map((point, at) => ({ x: times[at] ?? 0, y: line.of(point) ?? NaN })),
      borderColor: colour(line.kind),
      backgroundColor: `${colour(line.kind)}1f`,
      borderWidth: line.dashed ? 1.5 : 2,
      borderDash: line.dashed ? [5, 4] : [],
      fill: line.filled ?? false,
      stepped: line.stepped ?? false,
      pointRadius: times.length < 3 ? 2 : 0,
      spanGaps: longestGap,
    }));
    this.#chart.options = this.#options(data, lines);
    this.#chart.update();
  }

  /** @param {Data} data @param {Line[]} lines @returns {ChartJs.ChartOptions<"line">} */
  #options({ from, to, points }, lines) {
    const ticks = { color: colour("muted"), font: { size: 11, family: colour("sans") } };
    const stepMs = 1000 * (roundStep((to - from) / 1000, this.#plot.clientWidth / 90) ?? 172800);
    const label = stepMs < 60_000 ? clock : stepMs < 86_400_000 ? hourAndMinute : day;
    const top = Math.max(1, ...lines.flatMap((line) => points.map((it) => line.of(it) ?? 0)));
    return {
      animation: false,
      parsing: false,
      maintainAspectRatio: false,
      layout: { padding: { top: 8 } },
      interaction: { mode: "index", intersect: false },
      scales: {
        x: {
          type: "linear",
          min: from,
          max: to,
          afterBuildTicks: (axis) => {
            axis.ticks = roundTimes(from, to, stepMs).map((value) => ({ value }));
          },
          ticks: { ...ticks, maxRotation: 0, callback: (time) => label(Number(time)) },
          grid: { display: false },
          border: { color: colour("line") },
        },
        y: {
          min: 0,
          suggestedMax: top * 1.05,
          // The same width in each chart puts their times under one another.
          afterFit: (axis) => {
            axis.width = 58;
          },
          ticks: {
            ...ticks,
            ...(this.#format === duration ? { stepSize: roundStep(top, 3) } : { maxTicksLimit: 5 }),
            precision: 0,
            padding: 6,
            callback: (value) => this.#format(Number(value)),
          },
          grid: { color: colour("grid"), tickLength: 0 },
          border: { display: false },
        },
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          position: "nearest",
          boxPadding: 4,
          footerFont: { weight: "normal" },
          filter: ({ parsed }) => Number.isFinite(parsed.y),
          callbacks: {
            title: ([item]) => (item ? moment(item.parsed.x ?? 0) : ""),
            label: ({ dataset, parsed }) => `${dataset.label}: ${this.#format(parsed.y ?? 0)}`,
            footer: ([item]) => (item ? this.#marksNear(item) : []),
          },
        },
      },
    };
  }

  /** @param {ChartJs.TooltipItem<"line">} item */
  #marksNear({ chart, dataset, element }) {
    const reach = Math.max(MARK_WITHIN_PX, chart.chartArea.width / dataset.data.length / 2);
    return this.#marks
      .filter(
        ({ time, until }) =>
          pixel(chart, time) - reach <= element.x && element.x <= pixel(chart, until) + reach,
      )
      .slice(0, 2)
      .map(({ text }) => (text.length > LONGEST_MARK ? `${text.slice(0, LONGEST_MARK)}…` : text));
  }

  /** @param {ChartJs.Chart} chart */
  #drawMarks(chart) {
    const {
      ctx,
      chartArea: { top, height },
    } = chart;
    ctx.save();
    for (const { kind, time, until } of this.#marks) {
      const x = pixel(chart, time);
      ctx.fillStyle = colour(kind);
      ctx.globalAlpha = 0.1;
      ctx.fillRect(x, top, pixel(chart, until) - x, height);
      ctx.globalAlpha = 0.5;
      ctx.fillRect(x - 0.5, top, 1, height);
      ctx.globalAlpha = 1;
      ctx.fill(new Path2D(`M${x - 4} ${top - 6}h8l-4 7z`));
    }
    ctx.restore();
  }
}

/** Where a time lies, or the nearest edge. @param {ChartJs.Chart} chart @param {number} time */
function pixel({ scales, chartArea: { left, right } }, time) {
  return Math.round(Math.min(Math.max(scales.x?.getPixelForValue(time) ?? left, left), right));
}

/** The median time between points, which is longer than a step if polls are rare. @param {number[]} times */
function usualGap(times) {
  const gaps = times.slice(1).map((time, at) => time - (times[at] ?? time));
  return gaps.sort((a, b) => a - b)[(gaps.length - 1) >> 1] ?? 0;
}

/** The multiples of `step` in local time. @param {number} from @param {number} to @param {number} step */
function roundTimes(from, to, step) {
  const zone = new Date(to).getTimezoneOffset() * 60_000;
  const first = Math.ceil((from - zone) / step) * step + zone;
  return Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, at) => first + at * step);
}
