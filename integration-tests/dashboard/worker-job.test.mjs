import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { after, test } from "node:test";
import { assertNoMarkup, eventually, MARKUP_NAME, open, shows, weir } from "./browser.mjs";

const worker = spawn(process.env.WEIR, ["worker", "--slots", "6", "--name", "rack-1"], {
  stdio: "ignore",
});
const ended = once(worker, "exit");
after(() => worker.kill() && ended);

const file = `${process.env.WEIR_DATA_DIR}/job.yaml`;
const job = {
  name: MARKUP_NAME,
  vertices: ["read", "write"].map((id) => ({ id, parallelism: 3, command: ["sleep", "3600"] })),
  edges: [{ from: "read", to: "write", pattern: "pointwise" }],
};
await writeFile(file, JSON.stringify(job));
await weir("submit", "--no-wait", file);
const page = await open(await weir("dashboard"));

const tasks = (selector) =>
  page
    .locator(selector)
    .evaluateAll((all) => all.map(({ dataset }) => `${dataset.vertex}:${dataset.subtask}`));

test("a task's failure restarts its own region and no other", async () => {
  await page.getByRole("link", { name: MARKUP_NAME }).click();
  await shows(page.locator(".blast"), "3 regions");
  await page.getByTitle(/^write #1, region \d, running, on rack-1$/).click();
  await shows(page.locator(".blast"), "2 of 6 tasks restart");
  assert.deepEqual(await tasks(".restarts"), ["read:1", "write:1"]);

  await page.getByLabel("Subtask").fill("2");
  await page.keyboard.press("Enter");
  await eventually(async () => assert.deepEqual(await tasks(".restarts"), ["read:2", "write:2"]));
  await page.getByRole("button", { name: "Clear" }).click();
  await eventually(async () => assert.deepEqual(await tasks(".restarts"), []));
  await assertNoMarkup(page);
});

test("the workers are listed", async () => {
  await page.getByRole("link", { name: "Workers" }).click();
  await shows(page.locator("tbody tr"), /rack-1.*6 in 6 slots/);
});
