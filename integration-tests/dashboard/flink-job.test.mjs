import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { test } from "node:test";
import {
  act,
  assertNoMarkup,
  MARKUP_EXCEPTION,
  MARKUP_NAME,
  open,
  shows,
  weir,
} from "./browser.mjs";

const page = await open(await weir("dashboard"));
const health = page.locator(".heading .pill");
const enrich = page.locator(".vertex", { hasText: "enrich" });

test("its name leads to its graph", async () => {
  await page.getByRole("link", { name: MARKUP_NAME }).click();
  await shows(page.locator("h1"), MARKUP_NAME);
  await shows(page.locator(".vertex .name"), "Source: orders\nenrich\nSink: archive");
  await shows(page.locator(".edge"), "hash");
});

test("an advised job is rescaled only with consent", async () => {
  await act(page, "Advise");
  await shows(page.locator(".heading"), "Advised");
  await act(page, "Rescale", async (dialog) => {
    await dialog.getByLabel("enrich").fill("2");
    await dialog.getByRole("button", { name: "Rescale" }).click();
    assert.equal(await dialog.locator("[name=force]:invalid").count(), 1);
    await dialog.getByLabel("only advised").check();
  });
  await shows(enrich, "×2");
  await shows(page.locator(".entry", { hasText: "Rescaling on request" }), "by owner");
  await act(page, "Manage");
});

test("under the adaptive scheduler one task takes all with it", async () => {
  await enrich.getByRole("button").last().click();
  await shows(page.locator(".blast"), /(\d+) of \1 tasks restart.*adaptive scheduler/);
});

test("its exception is shown as text, with a link to the trace", async () => {
  await writeFile(process.env.CRASH_FILE, "");
  await shows(health, "Failed");
  await shows(page.locator(".verdict"), MARKUP_EXCEPTION);
  const failure = page.locator(".entry", { hasText: "Budget spent" });
  await failure.locator("summary").click();
  await shows(failure.locator(".facts"), MARKUP_EXCEPTION);
  const href = await failure.getByRole("link", { name: "Open the trace" }).getAttribute("href");
  assert.match(href, /^https:\/\/traces\.example\/[0-9a-f]{32}$/);
  await assertNoMarkup(page);
});

test("a restart brings it back", async () => {
  await act(page, "Restart");
  await shows(page.locator(".entry.brief"), /recovered in/);
  await shows(health, /Healthy|Running/);
});

test("a pause is shown with its note", async () => {
  await act(page, "Pause", (dialog) => dialog.getByLabel("Note").fill(MARKUP_EXCEPTION));
  await shows(page.locator(".verdict"), /being paused for .*: <\/title><script>/);
  await assertNoMarkup(page);
  await act(page, "Unpause");
  await page.getByRole("button", { name: "Pause", exact: true }).waitFor();
});
