// The incidents and decisions of all jobs.

import { incidentEntries } from "../incidents.js";
import { call } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { card, empty } from "../lib/widgets.js";
import { Timeline } from "./timeline.js";

const INCIDENTS_SHOWN = 40;

/** @param {import("../main.js").View} view */
export function showActivity(view) {
  document.title = "Activity · Weir";
  const list = h("div", "timeline");
  const columns = h("div", "activity", new Timeline(view, "").element, card("Incidents", "", list));
  view.root.append(h("h1", {}, "Activity"), columns);
  view.live.poll(3000, async (signal) => {
    const { incidents } = await call("ControlService/ListIncidents", {}, { signal });
    const entries = incidentEntries(incidents.slice(0, INCIDENTS_SHOWN), list, true);
    patch(list, entries.length > 0 ? entries : empty("No incidents", "None is on record."));
  });
}
