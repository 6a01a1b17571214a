// A real server in this folder, whose program is the script's first argument, and the ways to use its console.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";

/** @import {Page} from "playwright-core" */

/** @param {string} address */
export async function serve(address = "127.0.0.1:0") {
  const child = spawn(process.argv[2], ["serve", "--json", "--listen", address], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.on("exit", () => child.kill("SIGKILL"));
  const [line] = await once(child.stdout, "data");
  child.stdout.destroy();
  child.unref();
  return { child, url: /** @type {string} */ (JSON.parse(line).url) };
}

/** @param {string} name */
export const tokenOf = (name) => readFileSync(`${name}.token`, "utf8").trim();

/**
 * @param {Page} page
 * @param {string} token
 */
export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** @type {(page: Page, name: string | RegExp) => Promise<void>} */
export const titled = (page, name) => page.getByRole("heading", { level: 1, name }).waitFor();

/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
export const shows = (page, text) => page.getByText(text).first().waitFor();

/** @type {(page: Page, name: string | RegExp) => Promise<void>} */
export const follow = (page, name) =>
  page.locator("main").getByRole("link", { name, exact: true }).first().click();

/** @type {(page: Page, name: string) => Promise<void>} */
export const open = (page, name) =>
  page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name }).click();

/** @type {(page: Page, name: string) => Promise<void>} */
export const press = (page, name) =>
  page.locator("main").getByRole("button", { name, exact: true }).click();

/**
 * Fills in the open dialog, and confirms it.
 * @param {Page} page
 * @param {Record<string, string>} [fields] By label.
 */
export async function confirm(page, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value);
  await dialog.getByRole("button").last().click();
}

/**
 * @param {Page} page
 * @param {string} text
 */
export async function search(page, text) {
  await page.getByRole("searchbox", { name: "Search" }).fill(text);
  await page.keyboard.press("Enter");
  await titled(page, `fits ${text}`);
}
