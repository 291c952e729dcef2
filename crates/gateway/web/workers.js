// The workers, those in trouble first.

import { pages } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { age, count, lastWord, sentence } from "./lib/format.js";
import { empty, notices, pill, table, tableRow } from "./lib/widgets.js";
import { LEVELS, STATES } from "./standing.js";

/** @param {v1.Worker} worker */
const levelOf = (worker) => STATES[worker.state] ?? "changing";

/** @param {import("./main.js").View} view */
export function showWorkers({ root, live }) {
  document.title = "Workers · Weir";
  const content = h("div", "stack");
  root.append(h("h1", {}, "Workers"), content);
  live.poll(3000, async (signal) => {
    const found = await pages("ControlService/ListWorkers", {}, { signal });
    const workers = found.flatMap((page) => page.workers);
    workers.sort((a, b) => LEVELS.indexOf(levelOf(a)) - LEVELS.indexOf(levelOf(b)));
    const list =
      workers.length > 0
        ? table(["State", "Worker", "Why", "For", "Tasks"], workers.map(row))
        : empty("No workers", "Start one with `weir worker --slots N`. Flink jobs need none.");
    patch(content, notices(found.flatMap((page) => page.warnings)), h("section", "card", list));
  });
}

/** @param {v1.Worker} worker */
function row(worker) {
  return tableRow(
    pill({ level: levelOf(worker), label: lastWord(worker.state) }),
    h("b", "name", worker.name),
    sentence(worker.reason?.text),
    age(worker.since),
    `${worker.tasks} in ${count(worker.slots, "slot")}`,
  );
}
