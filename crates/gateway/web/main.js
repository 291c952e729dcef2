// Signs in, and shows the view that the address names.

import { showFleet } from "./fleet/page.js";
import { showJob } from "./job/page.js";
import { h } from "./lib/dom.js";
import { Live } from "./lib/live.js";
import { showShell } from "./shell.js";
import { linkCode, signIn } from "./sign-in.js";
import { applyTheme } from "./theme.js";
import { showActivity } from "./timeline/page.js";
import { showWorkers } from "./workers.js";

/** @typedef {{root: HTMLElement, live: Live, viewer: v1.GetSessionResponse}} View */

applyTheme();
// A link that is pasted into an open tab changes only the fragment.
addEventListener("hashchange", () => linkCode() && location.reload());
const viewer = await signIn();
const shell = showShell(viewer);
/** @type {Live | undefined} */
let live;

function route() {
  const [, section = "", ...rest] = location.hash.split("?")[0]?.split("/") ?? [];
  const root = h("main");
  live?.close();
  live = new Live(shell.showFailure);
  shell.show(section, root);
  const view = { root, live, viewer };
  if (section === "jobs" && rest.length > 0) showJob(view, decoded(rest.join("/")));
  else if (section === "activity") showActivity(view);
  else if (section === "workers") showWorkers(view);
  else showFleet(view);
}

/** @param {string} text which a person may have typed, with a bare `%` */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

addEventListener("hashchange", route);
route();
