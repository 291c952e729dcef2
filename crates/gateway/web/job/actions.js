// The buttons that steer a job. Each asks first, and shows a refusal in Weir's own words.

import { call, messageOf } from "../lib/api.js";
import { h, on, patch } from "../lib/dom.js";
import { sentence, UNKNOWN } from "../lib/format.js";
import { table, tableRow } from "../lib/widgets.js";

/**
 * @typedef {object} Action
 * @property {(job: v1.Job) => boolean} offered
 * @property {string} effect
 * @property {(job: v1.Job) => import("../lib/dom.js").Child} [fields]
 * @property {(job: v1.Job, form: FormData) => Promise<unknown>} run
 */

/** @param {v1.Job} job */
const isAdvised = (job) => job.mode === "MODE_ADVISED";

/** @type {Record<string, Action>} */
const ACTIONS = {
  Manage: {
    offered: isAdvised,
    effect: "Weir will act on its decisions, and may rescale the job at once.",
    run: (job) => call("ControlService/SetMode", { job: job.id, mode: "MODE_MANAGED" }),
  },
  Advise: {
    offered: (job) => !isAdvised(job),
    effect: "Weir will only say what it would do. It will neither rescale nor resubmit the job.",
    run: (job) => call("ControlService/SetMode", { job: job.id, mode: "MODE_ADVISED" }),
  },
  Pause: {
    offered: (job) => !job.pause && !isAdvised(job),
    effect: "Weir will take no action of its own on the job until it is unpaused. The job runs on.",
    fields: () =>
      h("input", {
        name: "note",
        "aria-label": "Note",
        placeholder: "Why, for whoever meets the pause",
      }),
    run: (job, form) =>
      call("ControlService/Pause", { scope: { job: job.id }, note: String(form.get("note")) }),
  },
  Unpause: {
    offered: (job) => Boolean(job.pause?.scope?.job),
    effect: "Weir will act on the job again.",
    run: (job) => call("ControlService/Unpause", { scope: { job: job.id } }),
  },
  Rescale: {
    offered: (job) => job.state === "JOB_STATE_RUNNING",
    effect: "Its tasks restart at the new size. Weir refuses if that would lose state.",
    fields: (job) => [sizes(job), consent(job)],
    run: (job, form) => {
      const changes = job.vertices
        .map(({ id, parallelism }) => ({
          id,
          from: parallelism,
          to: Number(form.get(`size:${id}`)),
        }))
        .filter(({ from, to }) => from !== to);
      const parallelism = Object.fromEntries(changes.map(({ id, to }) => [id, to]));
      const force = form.has("force");
      return call("ControlService/RescaleJob", { job: job.id, parallelism, force });
    },
  },
  Resume: {
    offered: (job) => job.state === "JOB_STATE_SUSPENDED",
    effect: "It starts from where it stopped, in the version last submitted.",
    run: (job) => call("ControlService/ResumeJob", { job: job.id }),
  },
  Restart: {
    offered: (job) => job.origin !== "ORIGIN_DISCOVERED" && job.state !== "JOB_STATE_SUSPENDED",
    effect: "It starts again from its newest checkpoint, with a fresh restart budget.",
    fields: consent,
    run: (job, form) =>
      call("ControlService/RestartJob", { job: job.id, force: form.has("force") }),
  },
};

export class Actions {
  element = h("div", "actions");
  #buttons = h("div");
  /** @type {v1.Job | undefined} */
  #job;

  /** @param {() => void} done */
  constructor(done) {
    this.element.append(this.#buttons);
    on(this.#buttons, "action", (name) => {
      const action = ACTIONS[name];
      if (!action || !this.#job) return;
      const dialog = confirmation(name, action, this.#job);
      dialog.addEventListener("close", () => {
        dialog.remove();
        done();
      });
      this.element.append(dialog);
      dialog.showModal();
    });
  }

  /** @param {v1.Job | undefined} job absent where nothing may be done */
  show(job) {
    this.#job = job;
    const offered = Object.entries(ACTIONS).filter(([, action]) => job && action.offered(job));
    patch(
      this.#buttons,
      offered.map(([name]) => h("button", { "data-action": name }, name)),
    );
  }
}

/** @param {string} name @param {Action} action @param {v1.Job} job */
function confirmation(name, action, job) {
  const problem = h("p", { class: "problem", role: "alert" });
  const back = h("button", { type: "button" }, "Back");
  const confirm = h("button", "primary", name);
  const form = h(
    "form",
    {},
    h("h2", {}, `${name} `, h("span", "name", job.name)),
    h("p", "muted", action.effect),
    action.fields?.(job),
    problem,
    h("footer", {}, back, confirm),
  );
  const dialog = h("dialog", { "aria-label": name }, form);
  back.addEventListener("click", () => dialog.close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await action.run(job, new FormData(form));
      dialog.close();
    } catch (error) {
      patch(problem, sentence(messageOf(error)));
    }
    confirm.disabled = false;
  });
  return dialog;
}

/** @param {v1.Job} job */
function sizes(job) {
  const wanted = new Map(job.assessment?.vertices.map((vertex) => [vertex.id, vertex.wanted]));
  const rows = job.vertices.map(({ id, name, parallelism, max_parallelism }) => {
    const input = h("input", {
      type: "number",
      name: `size:${id}`,
      "aria-label": name,
      value: parallelism,
      min: 1,
      max: max_parallelism,
      required: true,
    });
    return tableRow(h("span", "name", name), parallelism, wanted.get(id) ?? UNKNOWN, input);
  });
  return h("div", "sizes", table(["Vertex", "Now", "Called for", "New"], rows));
}

/** @param {v1.Job} job */
function consent(job) {
  const box = h("input", { type: "checkbox", name: "force", required: true });
  return isAdvised(job) && h("label", "check", box, "Do it although the job is only advised");
}
