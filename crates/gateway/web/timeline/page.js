// The decisions about all jobs.

import { stream } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Timeline } from "./timeline.js";

/** @param {import("../main.js").View} view */
export function showActivity(view) {
  document.title = "Activity · Weir";
  const timeline = new Timeline(view, "");
  view.root.append(h("h1", {}, "Activity"), timeline.element);
  // A quiet stream looks the same as a broken one.
  view.live.poll(5000, async (signal) => {
    await stream("ControlService/WatchEvents", { last: 0 }, { signal }).next();
  });
}
