// The workers, those in trouble first.

import { pages } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { age, count, lastWord, sentence } from "./lib/format.js";
import { empty, pill, table } from "./lib/widgets.js";
import { LEVELS } from "./standing.js";

/** @type {Partial<Record<v1.WorkerState, import("./standing.js").Level>>} */
const LEVEL = {
  WORKER_STATE_LOST: "critical",
  WORKER_STATE_SUSPECT: "warning",
  WORKER_STATE_READY: "healthy",
};

/** @param {v1.Worker} worker */
const levelOf = (worker) => LEVEL[worker.state] ?? "changing";

/** @param {import("./main.js").View} view */
export function showWorkers({ root, live }) {
  document.title = "Workers · Weir";
  const list = h("section", "card");
  root.append(h("h1", {}, "Workers"), list);
  live.poll(3000, async (signal) => {
    const found = await pages("ControlService/ListWorkers", { signal });
    const workers = found.flatMap((page) => page.workers);
    workers.sort((a, b) => LEVELS.indexOf(levelOf(a)) - LEVELS.indexOf(levelOf(b)));
    patch(
      list,
      workers.length > 0
        ? table(["State", "Worker", "Why", "For", "Tasks"], workers.map(row))
        : empty("No workers", "Start one with `weir worker --slots N`. Flink jobs need none."),
    );
  });
}

/** @param {v1.Worker} worker */
function row(worker) {
  const cells = [
    pill({ level: levelOf(worker), label: lastWord(worker.state) }),
    h("b", "name", worker.name),
    sentence(worker.reason?.text),
    age(worker.since),
    `${worker.tasks} in ${count(worker.slots, "slot")}`,
  ];
  return h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );
}
