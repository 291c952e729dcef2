// Trades a link's code, or a pasted token, for a session.

import { call, hasCode, messageOf, session } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { sentence } from "./lib/format.js";

/** It is in the fragment, which a browser sends to no server. */
export const linkCode = () => /^#code=(.+)/.exec(location.hash)?.[1];

/** @returns {Promise<v1.GetSessionResponse>} */
export async function signIn() {
  let problem = "";
  const code = linkCode();
  if (code) {
    history.replaceState(null, "", "#/");
    try {
      session.set((await call("DashboardService/RedeemLink", { code })).session);
    } catch (error) {
      problem = messageOf(error);
    }
  }
  try {
    return session.get() ? await call("DashboardService/GetSession", {}) : askForToken(problem);
  } catch (error) {
    if (hasCode(error, "Unauthenticated")) session.clear();
    return askForToken(problem || messageOf(error));
  }
}

/** @param {string} problem @returns {Promise<v1.GetSessionResponse>} */
function askForToken(problem) {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "A token has only ASCII characters, and no spaces",
    autocomplete: "off",
  });
  const alert = h("p", { class: "problem", role: "alert" }, sentence(problem));
  const form = h(
    "form",
    "card sign-in",
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", {}, "Sign in to Weir"),
    h("p", "muted", sentence("Run `weir dashboard` for a link that signs in, or paste a token.")),
    h("label", {}, "Token", input),
    alert,
    h("button", "primary", "Sign in"),
  );
  document.body.replaceChildren(form);
  input.focus();
  return new Promise((resolve) => {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      try {
        const token = input.value.trim();
        session.set((await call("DashboardService/OpenSession", {}, { token })).session);
        resolve(await call("DashboardService/GetSession", {}));
      } catch (error) {
        patch(alert, sentence(messageOf(error)));
      }
    });
  });
}
