// Prints, as JSON, the milliseconds from loading each view afresh until it shows its content.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

const ROUNDS = 5;
const VIEWS = {
  Jobs: ["#/", "tbody tr"],
  "One job": ["#/jobs/job-00001", ".vertex"],
  Activity: ["#/activity", ".entry"],
  Workers: ["#/workers", "tbody tr"],
};

const { chromium } = createRequire(import.meta.url)("playwright-core");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu"],
});
const page = await browser.newPage();
await page.goto(execFileSync(process.env.WEIR, ["dashboard"]).toString().trim());
await page.waitForSelector("tbody tr");
const home = page.url();

const times = {};
for (const [view, [fragment, content]] of Object.entries(VIEWS)) {
  times[view] = [];
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto("about:blank");
    await page.goto(new URL(fragment, home).href, { waitUntil: "commit" });
    const shown = (selector) => document.querySelector(selector) && performance.now();
    const at = await page.waitForFunction(shown, content);
    times[view].push(Math.round(await at.jsonValue()));
  }
}
await browser.close();
console.log(JSON.stringify(times));
