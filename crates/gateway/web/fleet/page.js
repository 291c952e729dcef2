// Every job, worst first.

import { incidentEntries } from "../incidents.js";
import { pages } from "../lib/api.js";
import { h, on, patch } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { choice, empty, notices } from "../lib/widgets.js";
import { needsAttention, standingOf, worstFirst } from "../standing.js";
import { jobTable } from "./table.js";
import { totals } from "./totals.js";

/** @import { Standing } from "../standing.js" */

/** The search covers every job, but only this many rows are drawn until more are asked for. */
const ROWS_AT_ONCE = 100;
/** A refresh lists every job, so a large fleet waits longer, and a tab costs the gateway no more. */
const PAUSE_MS = { least: 3000, eachJob: 1 };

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
  /** @type {Standing[]} */
  let fleet = [];
  let isWhole = false;

  const search = h("input", {
    type: "search",
    placeholder: "Search by name, cluster, state or cause",
    "aria-label": "Search jobs",
    value: asked.get("q") ?? "",
  });
  const [summary, filters] = [h("div", "stack"), h("div")];
  const list = h("div", "scroll", nothing(0, isWhole));
  root.append(
    h("h1", {}, "Jobs"),
    summary,
    h("section", "card", h("header", {}, search, filters), list),
  );

  function draw() {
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
      shown.length > 0 ? jobTable(shown.slice(0, rows)) : nothing(fleet.length, isWhole),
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

  /** The totals wait for the last page, in which the trouble may be. @param {v1.ListJobsResponse[]} found */
  function showFirst(found) {
    // Only as the pages double, so that all the sorting costs no more than twice the last.
    if (isWhole || !Number.isInteger(Math.log2(found.length))) return;
    fleet = ranked(found);
    const loading = `Still loading: these are only the first ${count(fleet.length, "job")}.`;
    patch(summary, notices([loading, ...found.flatMap((page) => page.warnings)]));
    draw();
  }

  document.title = "Weir";
  const pause = () => Math.max(PAUSE_MS.least, PAUSE_MS.eachJob * fleet.length);
  live.poll(pause, async (signal) => {
    const [found, open] = await Promise.all([
      pages("ControlService/ListJobs", { brief: true }, { signal }, showFirst),
      pages("ControlService/ListIncidents", { open_only: true }, { signal }),
    ]);
    // The rows tell of the others.
    const wide = open.flatMap((page) => page.incidents).filter((incident) => !incident.job);
    fleet = ranked(found);
    isWhole = true;
    const troubled = fleet.filter(needsAttention).length;
    document.title = troubled > 0 ? `(${troubled}) Weir` : "Weir";
    patch(
      summary,
      notices(found.flatMap((page) => page.warnings)),
      totals(fleet),
      wide.length > 0 && h("section", "card timeline", incidentEntries(wide, summary, false)),
    );
    draw();
  });
}

/** @param {v1.ListJobsResponse[]} found */
const ranked = (found) => found.flatMap((page) => page.jobs.map(standingOf)).sort(worstFirst);

/** @param {string} query */
function matching(query) {
  const terms = query.toLowerCase().split(/\s+/);
  return (/** @type {Standing} */ { job, label, why }) => {
    const text = `${job.id} ${job.flink_job_id} ${label} ${why}`.toLowerCase();
    return terms.every((term) => text.includes(term));
  };
}

/** @param {number} jobs @param {boolean} isWhole */
function nothing(jobs, isWhole) {
  if (!isWhole) return empty("Loading…", "");
  return jobs > 0
    ? empty("No job matches", "Try fewer words, or another filter.")
    : empty(
        "No jobs yet",
        "Start one with `weir submit FILE`, or run one on a cluster that Weir watches.",
      );
}
