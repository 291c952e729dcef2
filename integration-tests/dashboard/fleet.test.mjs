import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  act,
  assertNoMarkup,
  eventually,
  MARKUP_EXCEPTION,
  MARKUP_NAME,
  open,
  shows,
  weir,
} from "./browser.mjs";
import { JobManager } from "./job-manager.mjs";

const cluster = new JobManager();
await cluster.listen(Number(process.env.JOB_MANAGER_PORT));
after(() => cluster.close());
const source = { name: "Source: events", parallelism: 1, capacity: 9000 };
cluster.run({ name: "a-steady", vertices: [{ ...source, capacity: 1450 }] });
cluster.run({ name: "b-roomy", rate: 100, vertices: [{ ...source, parallelism: 5 }] });
cluster.run({
  name: "c-behind",
  backlog: 900_000,
  vertices: [source, { name: MARKUP_NAME, parallelism: 2, capacity: 300, from: [0] }],
});
const doomed = cluster.run({ name: `d ${MARKUP_NAME}` });

const page = await open(await weir("dashboard"));
const rows = page.locator("tbody tr");
const names = () => rows.getByRole("link").allTextContents();
const tile = (label) => page.locator(".tile", { hasText: label });

test("trouble rises to the top as it happens", async () => {
  await shows(rows.first(), /Undersized.*c-behind.*only advised/);
  doomed.fail(`java.lang.Error: ${MARKUP_EXCEPTION}`);
  await shows(rows.first(), MARKUP_EXCEPTION);
  await eventually(async () => {
    assert.deepEqual(await names(), [`d ${MARKUP_NAME}`, "c-behind", "a-steady", "b-roomy"]);
    assert.equal(await page.title(), "(2) Weir");
  });
  await shows(tile("Need attention"), "2 of 4 jobs1 failed, 1 undersized");
  await shows(tile("Slots used"), /used8/);
  await assertNoMarkup(page);
});

test("it adds up what advised jobs would save", async () => {
  await shows(rows.filter({ hasText: "b-roomy" }), /would save [1-4]/);
  await shows(tile("would save"), /save[1-4] slots?/);
});

test("search and filters narrow the list, and survive a reload", async () => {
  await page.getByRole("button", { name: "Need attention" }).click();
  await page.keyboard.press("/");
  await page.keyboard.type("JAVASCRIPT: main");
  await page.reload();
  await eventually(async () => assert.deepEqual(await names(), [`d ${MARKUP_NAME}`]));
  await page.getByRole("searchbox").fill("steady");
  await shows(page.locator("main"), "No job matches");
  await page.getByRole("button", { name: /^All/ }).click();
  assert.deepEqual(await names(), ["a-steady"]);
});

test("a job's page names its bottleneck, and charts its traffic", async () => {
  await page.getByRole("searchbox").fill("c-behind");
  await rows.getByRole("link").click();
  await shows(page.locator(".vertex", { hasText: "Bottleneck" }), MARKUP_NAME);
  await shows(page.locator(".vertex", { hasText: "Source" }).getByTitle("backpressured"), "93%");
  await eventually(async () => {
    const latest = await page.evaluate(() =>
      Object.values(Chart.instances)
        .flatMap((chart) => chart.data.datasets)
        .map(({ label, data }) => [label, Math.round(data.at(-1).y / 10) * 10]),
    );
    const { Arrivals, Capacity } = Object.fromEntries(latest);
    assert.deepEqual([Arrivals, Capacity], [1000, 600]);
  });
  await assertNoMarkup(page);
});

test("once it is managed Weir rescales it, and the decision opens to its numbers", async () => {
  await act(page, "Manage");
  const decision = page.locator(".entry", { has: page.getByText("Rescaling", { exact: true }) });
  await decision.last().locator("summary").click();
  await shows(decision.locator(".facts"), `${MARKUP_NAME} 2 → `);
  await shows(decision.locator(".facts"), /Demand1k\/s/);
  await shows(page.locator(".entry"), "Rescaled");
  assert.equal(await decision.last().getAttribute("open"), "", "it stays open as events come");
  await assertNoMarkup(page);
});

test("a read-only token sees no buttons", async () => {
  const token = await weir("token", "create", "viewer", "--role", "read");
  const reader = await open(await weir("dashboard", "--token", token));
  await reader.getByRole("link", { name: "a-steady" }).click();
  await reader.locator(".vertex").waitFor();
  assert.equal(await reader.locator(".masthead button").count(), 0);
  await reader.context().close();
});

test("the activity of all jobs leads to each job, and an unknown job is named", async () => {
  await page.getByRole("link", { name: "Activity" }).click();
  await shows(page.locator(".entry.critical"), MARKUP_EXCEPTION);
  await assertNoMarkup(page);
  await page.locator(".entry.critical").first().getByRole("link").first().click();
  await shows(page.locator("h1"), MARKUP_NAME);
  await page.goto(new URL("#/jobs/100%-gone", page.url()).href);
  await shows(page.locator("main"), /No such job.*100%-gone/);
});

test("a graph that is too large to lay out still shows each vertex", async () => {
  const steps = Array.from({ length: 150 }, (_, at) => ({ ...source, name: "step", from: [at] }));
  cluster.run({ name: "vast", vertices: [source, ...steps] });
  await page.goto(new URL("#/jobs/vast", page.url()).href);
  await eventually(async () => assert.equal(await page.locator(".vertex").count(), 151));
});

test("a fleet of several pages is listed a hundred at a time, and searched whole", async () => {
  for (let number = 1; number <= 260; number++) {
    cluster.run({ name: `old-${number}`, vertices: [source] });
  }
  await page.getByRole("navigation").getByRole("link", { name: "Jobs" }).click();
  await shows(tile("Need attention"), "of 265 jobs");
  assert.equal(await rows.count(), 100);
  await page.getByRole("button", { name: "Show more (165)" }).click();
  assert.equal(await rows.count(), 200);
  await page.getByRole("searchbox").fill("old-99");
  assert.deepEqual(await names(), ["old-99"]);
});
