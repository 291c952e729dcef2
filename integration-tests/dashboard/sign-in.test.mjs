import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { afterEach, test } from "node:test";
import { closeTabs, eventually, open, require, shows, weir } from "./browser.mjs";

const log = () => readFile(process.env.UP_LOG, "utf8");
const token = (await readFile(`${process.env.WEIR_DATA_DIR}/token`, "utf8")).trim();
const printedLink = await eventually(async () => /^Dashboard: (\S+)/m.exec(await log())[1]);
const home = new URL("/", printedLink).href;

afterEach(closeTabs);

const sessionOf = (page) => page.evaluate(() => localStorage.getItem("weir.session"));

function post(method, body, headers) {
  return fetch(`${home}api/weir.v1.${method}`, { method: "POST", body, headers });
}

test("the link in a log signs in once, and only to read", async () => {
  const page = await open(printedLink);
  await shows(page.locator("main"), "No jobs yet");
  await shows(page.locator(".bar"), "Read-only");
  assert.doesNotMatch(page.url(), /code/);
  const authorization = `Bearer ${await sessionOf(page)}`;
  const denied = await post("ControlService/CancelJob", '{"job":"any"}', { authorization });
  assert.equal(denied.status, 403);
  await eventually(async () => assert.match(await log(), /audit: denied.*127\.0\.0\.1.*CancelJob/));

  await shows((await open(printedLink)).getByRole("alert"), "This link has been used");
});

test("neither the log nor the browser gets the lasting token", async () => {
  const page = await open(await weir("dashboard"));
  await shows(page.locator(".bar"), /ownerSign out/);
  assert.ok(!JSON.stringify(await page.context().storageState()).includes(token));
  assert.deepEqual(await page.context().cookies(), []);
  assert.ok(!(await log()).includes(token));

  await page.reload();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in to Weir" }).waitFor();
  assert.equal(await sessionOf(page), null);
});

test("a pasted token signs in until it is revoked", async () => {
  const kims = await weir("token", "create", "kim", "--role", "operate");
  const page = await open(home);
  const submit = async (text) => {
    await page.getByLabel("Token").fill(text);
    await page.getByRole("button", { name: "Sign in" }).click();
  };
  await submit("not-the-token");
  await shows(page.getByRole("alert"), "The token is wrong");
  await weir("dashboard", "--token", kims);
  await submit(kims);
  await shows(page.locator(".bar"), "kim");
  assert.ok(!(await sessionOf(page)).includes(kims));

  await weir("token", "revoke", "kim");
  await page.getByRole("heading", { name: "Sign in to Weir" }).waitFor();
});

test("the bridge takes a token from the authorization header alone, and refuses bad input", async () => {
  const authorization = `Bearer ${token}`;
  for (const [method, body, headers, status] of [
    ["DashboardService/GetSession", "{}", { authorization }, 200],
    ["ControlService/ListJobs", "{}", { cookie: `weir.session=${token}` }, 401],
    ["ControlService/ListJobs", "{", { authorization }, 400],
    ["ControlService/ListJobs", '{"misspelt":1}', { authorization }, 400],
    ["ControlService/UploadJar", "{}", { authorization }, 404],
    ["ControlService/Nothing", "{}", { authorization }, 404],
  ]) {
    const response = await post(method, body, headers);
    assert.equal(response.status, status, `${method} ${body}: ${await response.text()}`);
    assert.equal(response.headers.get("access-control-allow-origin"), null);
  }
});

test("the page forbids outside content and markup from strings", async () => {
  const { headers } = await fetch(home);
  assert.match(headers.get("content-security-policy"), /^default-src 'none'.*trusted-types 'none'/);
  assert.doesNotMatch(headers.get("content-security-policy"), /unsafe|\*|http/);
  assert.equal(headers.get("referrer-policy"), "no-referrer");
});

test("the Chart.js in the binary is the one that its makers publish", async () => {
  const published = await readFile(`${dirname(require.resolve("chart.js"))}/chart.umd.js`, "utf8");
  assert.ok((await (await fetch(`${home}vendor/chart.js`)).text()) === published);
});

test("the theme follows the system until the viewer chooses", async () => {
  const page = await open(await weir("dashboard"), { colorScheme: "dark" });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await page.locator("main").waitFor();
  const dark = await background();
  await page.getByTitle("Light or dark").click();
  await page.reload();
  await page.locator("main").waitFor();
  assert.deepEqual([dark, await background()], ["rgb(13, 16, 22)", "rgb(245, 246, 248)"]);
});

test("a view says so when it is no longer live", async () => {
  const page = await open(await weir("dashboard"));
  await shows(page.locator(".pulse"), "Live");
  await page.context().setOffline(true);
  await shows(page.getByRole("alert"), /Not updated since .* the gateway does not answer/);
  await page.context().setOffline(false);
  await shows(page.locator(".pulse"), "Live");
});
