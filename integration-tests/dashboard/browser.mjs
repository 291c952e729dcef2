// Chromium, and the Weir that `tests/dashboard.rs` has started.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createRequire } from "node:module";
import { after, afterEach } from "node:test";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

/** Long enough for a loaded machine. Only a failing test waits this long. */
const DEADLINE_MS = 180_000;

/** Finds what `scripts/get web-tools` has fetched. */
export const require = createRequire(import.meta.url);
export const { MARKUP_NAME, MARKUP_EXCEPTION } = process.env;

const browser = await require("playwright-core").chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
  timeout: DEADLINE_MS,
});
const faults = [];
afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => browser.close());

export const closeTabs = () => Promise.all(browser.contexts().map((context) => context.close()));

/** Tries `check` until it no longer throws. */
export async function eventually(check) {
  const deadline = Date.now() + DEADLINE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(250);
    }
  }
}

/** Runs a command, and returns what it printed. On a starved machine a service may be away for a moment. */
export function weir(...args) {
  return eventually(async () => (await promisify(execFile)(process.env.WEIR, args)).stdout.trim());
}

/** A tab of a new browser profile. Any error, alert or outside request in it fails the run. */
export async function open(url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, ...options });
  context.setDefaultTimeout(DEADLINE_MS);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`alert: ${dialog.message()}`) && dialog.dismiss());
  page.on("console", (message) => {
    // The browser reports each refused call as a resource that failed to load.
    const isFault = message.type() === "error" && !message.location().url.includes("/api/");
    if (isFault) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url());
  });
  await page.goto(url);
  return page;
}

/** Waits until the element holds this text, or text that matches this pattern. */
export function shows(locator, expected) {
  return eventually(async () => {
    const text = (await locator.allTextContents()).join("\n");
    const holds = expected instanceof RegExp ? expected.test(text) : text.includes(expected);
    assert.ok(holds, `${locator} shows ${JSON.stringify(text)}, and not ${expected}`);
  });
}

export async function assertNoMarkup(page) {
  assert.equal(await page.locator("main :is(img, script, [href^=javascript])").count(), 0);
}

/** Presses one of a job's buttons, and confirms until Weir agrees. */
export async function act(page, name, fill = async () => {}) {
  await page.locator(".actions").getByRole("button", { name, exact: true }).click();
  const dialog = page.getByRole("dialog");
  await fill(dialog);
  await eventually(async () => {
    await dialog.getByRole("button", { name }).click();
    await page.waitForFunction(() => !document.querySelector("dialog[open] button:disabled"));
    assert.deepEqual(await dialog.getByRole("alert").allTextContents(), []);
  });
}
