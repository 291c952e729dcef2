// Every job, worst first.

import { incidentEntry } from "../incidents.js";
import { call, pages } from "../lib/api.js";
import { h, on, patch } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { choice, empty, notices } from "../lib/widgets.js";
import { needsAttention, standingOf, worstFirst } from "../standing.js";
import { jobTable } from "./table.js";
import { totals } from "./totals.js";

/** @import { Standing } from "../standing.js" */

/** The search covers every job, but only this many rows are drawn until more are asked for. */
const ROWS_AT_ONCE = 100;

/** @type {Record<string, [label: string, admits: (standing: Standing) => boolean]>} */
const FILTERS = {
  all: ["All", () => true],
  attention: ["Need attention", needsAttention],
  managed: ["Managed", ({ job }) => job.mode === "MODE_MANAGED"],
  advised: ["Advised", ({ job }) => job.mode === "MODE_ADVISED"],
};

/** @param {import("../main.js").View} view */
export function showFleet({ root, live }) {
  const asked = new URLSearchParams(location.hash.split("?")[1]);
  let filter = asked.get("show") ?? "all";
  let rows = ROWS_AT_ONCE;
  /** @type {Standing[] | undefined} */
  let fleet;

  const search = h("input", {
    type: "search",
    placeholder: "Search by name, cluster, state or cause",
    "aria-label": "Search jobs",
    value: asked.get("q") ?? "",
  });
  const [summary, filters] = [h("div", "stack"), h("div")];
  const list = h("div", "scroll", empty("Loading…", ""));
  root.append(
    h("h1", {}, "Jobs"),
    summary,
    h("section", "card", h("header", {}, search, filters), list),
  );

  function draw() {
    if (!fleet) return;
    const found = fleet.filter(matching(search.value));
    /** @type {Parameters<typeof choice>[1]} */
    const options = Object.entries(FILTERS).map(([name, [label, admits]]) => [
      name,
      [label, h("span", "count", number(found.filter(admits).length))],
    ]);
    patch(filters, choice("filter", options, filter));
    const shown = found.filter(FILTERS[filter]?.[1] ?? Boolean);
    const more = shown.length - rows;
    patch(
      list,
      shown.length > 0 ? jobTable(shown.slice(0, rows)) : nothing(fleet.length),
      more > 0 && h("button", { class: "more", "data-more": true }, `Show more (${number(more)})`),
    );
  }

  function narrow() {
    rows = ROWS_AT_ONCE;
    const query = new URLSearchParams({ q: search.value, show: filter });
    history.replaceState(null, "", `#/jobs?${query}`);
    draw();
  }

  search.addEventListener("input", narrow);
  on(root, "filter", (chosen) => {
    filter = chosen;
    narrow();
  });
  on(root, "more", () => {
    rows += ROWS_AT_ONCE;
    draw();
  });
  const focusSearch = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  };
  addEventListener("keydown", focusSearch, { signal: live.signal });

  document.title = "Weir";
  live.poll(3000, async (signal) => {
    const [found, { incidents }] = await Promise.all([
      pages("ControlService/ListJobs", { signal }),
      call("ControlService/ListIncidents", { open_only: true }, { signal }),
    ]);
    // The rows tell of the others.
    const wide = incidents
      .filter((incident) => !incident.job)
      .map((it) => incidentEntry(it, false));
    fleet = found.flatMap((page) => page.jobs.map(standingOf)).sort(worstFirst);
    const troubled = fleet.filter(needsAttention).length;
    document.title = troubled > 0 ? `(${troubled}) Weir` : "Weir";
    patch(
      summary,
      notices(found.flatMap((page) => page.warnings)),
      totals(fleet),
      wide.length > 0 && h("section", "card timeline", wide),
    );
    draw();
  });
}

/** @param {string} query */
function matching(query) {
  const terms = query.toLowerCase().split(/\s+/);
  return (/** @type {Standing} */ { job, label, why }) => {
    const text = `${job.id} ${job.flink_job_id} ${label} ${why}`.toLowerCase();
    return terms.every((term) => text.includes(term));
  };
}

/** @param {number} jobs */
function nothing(jobs) {
  return jobs > 0
    ? empty("No job matches", "Try fewer words, or another filter.")
    : empty(
        "No jobs yet",
        "Start one with `weir submit FILE`, or run one on a cluster that Weir watches.",
      );
}
