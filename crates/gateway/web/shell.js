// What surrounds every view: navigation, who is signed in, and whether the figures are live.

import { h, on, patch, svg } from "./lib/dom.js";
import { clock } from "./lib/format.js";
import { signOut } from "./lib/live.js";
import { switchTheme } from "./theme.js";

const SECTIONS = { jobs: "Jobs", activity: "Activity", workers: "Workers" };

/** @param {v1.GetSessionResponse} viewer */
export function showShell(viewer) {
  const nav = h("nav");
  const pulse = h("span", "pulse");
  const stale = h("div", { class: "stale", role: "alert" });
  const outlet = h("div", "outlet");
  const halfMoon = svg(
    "svg",
    { viewBox: "0 0 16 16", width: 16, height: 16 },
    svg("circle", { cx: 8, cy: 8, r: 6.5, fill: "none", stroke: "currentColor" }),
    svg("path", { d: "M8 1.5a6.5 6.5 0 0 1 0 13z", fill: "currentColor" }),
  );
  const bar = h(
    "header",
    "bar",
    h(
      "a",
      { class: "brand", href: "#/", title: `Weir ${viewer.version}` },
      h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }),
      "Weir",
    ),
    nav,
    pulse,
    h("span", "viewer muted", viewer.name),
    !viewer.can_operate && h("span", "tag", "Read-only"),
    h("button", { class: "quiet", "data-theme-switch": true, title: "Light or dark" }, halfMoon),
    h("button", { class: "quiet", "data-sign-out": true }, "Sign out"),
  );
  on(bar, "theme-switch", switchTheme);
  on(bar, "sign-out", signOut);
  document.body.replaceChildren(bar, stale, outlet);

  /** @type {number | undefined} */
  let failingSince;
  /** @param {string | undefined} failure */
  function showFailure(failure) {
    failingSince = failure ? (failingSince ?? Date.now()) : undefined;
    document.body.classList.toggle("is-stale", Boolean(failure));
    patch(pulse, failure ? "Not live" : "Live");
    patch(stale, failure && `Not updated since ${clock(failingSince)}: ${failure}. Trying again…`);
  }

  /** @param {string} section @param {HTMLElement} view */
  function show(section, view) {
    const current = section in SECTIONS ? section : "jobs";
    const links = Object.entries(SECTIONS).map(([name, title]) =>
      h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, title),
    );
    patch(nav, links);
    outlet.replaceChildren(view);
    scrollTo(0, 0);
  }

  return { show, showFailure };
}
