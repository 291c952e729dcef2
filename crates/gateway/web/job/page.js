// One job: how it stands, its graph, its charts and its timeline.

import { incidentEntries } from "../incidents.js";
import { call, hasCode, messageOf } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { card, empty, notices } from "../lib/widgets.js";
import { standingOf } from "../standing.js";
import { Timeline } from "../timeline/timeline.js";
import { Actions } from "./actions.js";
import { Charts } from "./charts.js";
import { Graph } from "./graph.js";
import { figures, heading, verdict } from "./summary.js";

/** @param {import("../main.js").View} view @param {string} id */
export function showJob(view, id) {
  const { root, live, viewer } = view;
  const [title, summary] = [h("div", "heading"), h("div", "stack")];
  const actions = new Actions(() => refresh());
  const graph = new Graph(() => refresh());
  const charts = new Charts(live, id);
  const timeline = new Timeline(view, id, () => refresh());
  const incidentList = h("div", "timeline");
  const incidentCard = card("Incidents", undefined, incidentList);
  const body = h(
    "div",
    "job",
    h("div", "stack", graph.element, charts.element),
    h("div", "stack aside", incidentCard, timeline.element),
  );
  body.hidden = true;
  incidentCard.hidden = true;
  root.append(h("div", "masthead", title, actions.element), summary, body);

  const refresh = live.poll(2000, async (signal) => {
    const found = await call("ControlService/GetJob", { job: id }, { signal }).catch((error) => {
      if (!hasCode(error, "NotFound") && !hasCode(error, "InvalidArgument")) throw error;
      return { job: undefined, warnings: [messageOf(error)] };
    });
    const { job, warnings } = found;
    body.hidden = !job;
    actions.show(viewer.can_operate ? job : undefined);
    if (!job) {
      document.title = "No such job · Weir";
      patch(title);
      return patch(summary, h("section", "card", empty("No such job", warnings.join())));
    }
    const standing = standingOf(job);
    document.title = `${standing.label}: ${job.name} · Weir`;
    patch(title, heading(standing));
    patch(summary, notices(warnings), verdict(standing, timeline.events), figures(standing));
    charts.setObjective(standing.objective);
    await graph.show(job, signal);
    const { incidents } = await call("ControlService/ListIncidents", { job: job.id }, { signal });
    incidentCard.hidden = incidents.length === 0;
    patch(incidentList, incidentEntries(incidents, incidentList, false));
    charts.mark(timeline.events, incidents);
  });
}
