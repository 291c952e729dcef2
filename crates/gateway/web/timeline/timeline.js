// The decisions about a job, or about all, newest first.

import { call, stream } from "../lib/api.js";
import { h, on, patch } from "../lib/dom.js";
import { day, millis } from "../lib/format.js";
import { card, choice, empty } from "../lib/widgets.js";
import { entry } from "./entry.js";
import { kindOf } from "./kind.js";

const PAST_EVENTS = 300;
const MOST_KEPT = 1000;
const SHOWN_AT_ONCE = 40;
const DRAW_EVERY_MS = 100;

export class Timeline {
  /** @type {Map<string, {event: v1.Event, time: number, element?: HTMLElement}>} */
  #entries = new Map();
  #filters = h("div");
  #list = h("div", "timeline");
  #filter = "all";
  #shown = SHOWN_AT_ONCE;
  #drawDue = false;
  #entryOf;
  #changed;
  element = card("Timeline", this.#filters, this.#list);

  /**
   * @param {import("../main.js").View} view
   * @param {string} job empty for all
   * @param {() => void} changed called once new events have come
   */
  constructor({ live, viewer }, job, changed = () => {}) {
    this.#entryOf = (/** @type {v1.Event} */ event) => entry(event, viewer.trace_url, !job);
    this.#changed = changed;
    on(this.element, "decisions", (filter) => {
      this.#filter = filter;
      this.#draw();
    });
    on(this.element, "older", () => {
      this.#shown += SHOWN_AT_ONCE;
      this.#draw();
    });
    this.#draw();
    live.follow(async (signal) => {
      // The coordinator's history outlasts the stream, which has the other services' decisions too.
      if (job) {
        const history = await call("ControlService/GetHistory", { job }, { signal });
        for (const event of history.events) this.#add(event);
      }
      const request = { job, last: PAST_EVENTS, follow: true };
      for await (const { event } of stream("ControlService/WatchEvents", request, { signal })) {
        if (event) this.#add(event);
      }
    });
  }

  /** Newest first. */
  get events() {
    return this.#sorted().map(({ event }) => event);
  }

  /** Events of one instant keep the order in which they came. */
  #sorted() {
    return [...this.#entries.values()].sort((a, b) => a.time - b.time).reverse();
  }

  /** @param {v1.Event} event */
  #add(event) {
    if (this.#entries.has(event.id)) return;
    this.#entries.set(event.id, { event, time: millis(event.time) });
    if (this.#drawDue) return;
    this.#drawDue = true;
    setTimeout(() => {
      this.#drawDue = false;
      for (const { event } of this.#sorted().slice(MOST_KEPT)) this.#entries.delete(event.id);
      this.#draw();
      this.#changed();
    }, DRAW_EVERY_MS);
  }

  #draw() {
    /** @type {[string, string][]} */
    const options = [
      ["all", "All"],
      ["changes", "Changes"],
    ];
    patch(this.#filters, choice("decisions", options, this.#filter));
    const entries = this.#sorted().filter(
      ({ event }) => this.#filter === "all" || kindOf(event) !== "hold",
    );
    /** @type {HTMLElement[]} */
    const rows = [];
    for (const [date, ofDay] of Map.groupBy(entries.slice(0, this.#shown), (it) => day(it.time))) {
      rows.push(h("h3", {}, date));
      for (const it of ofDay) {
        it.element ??= this.#entryOf(it.event);
        rows.push(it.element);
      }
    }
    if (entries.length > this.#shown) {
      rows.push(h("button", { class: "more", "data-older": true }, "Show older"));
    }
    if (rows.length === 0) rows.push(empty("Nothing yet", "Decisions appear as Weir makes them."));
    this.#place(rows);
  }

  /** An entry that stays is not moved, so it keeps its focus and selected text. @param {Element[]} rows */
  #place(rows) {
    const wanted = new Set(rows);
    for (const row of [...this.#list.children]) if (!wanted.has(row)) row.remove();
    let next = this.#list.firstElementChild;
    for (const row of rows) {
      if (row === next) next = row.nextElementSibling;
      else this.#list.insertBefore(row, next);
    }
  }
}
