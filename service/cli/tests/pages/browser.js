// Chromium, and what every page must keep to.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { PATIENCE_MS } from "./eventually.js";

/** @import {Page} from "playwright-core" */

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 320, height: 640 };

/** While `failures` is true, a request may fail, which the browser itself logs. */
export const allowed = { failures: false };

/**
 * Fails on any error in the console, any of the browser's own dialogs, and any request beyond loopback.
 * @param {(page: Page) => Promise<void>} visit
 */
export async function withPage(visit) {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    chromiumSandbox: process.getuid?.() !== 0,
    // Keeps the browser's own services off the network.
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  /** @type {string[]} */
  const faults = [];
  const context = await browser.newContext({ viewport: DESKTOP });
  const page = await context.newPage();
  try {
    context.setDefaultTimeout(PATIENCE_MS);
    page.on(
      "request",
      (request) =>
        /^(blob:)?(http:..127.0.0.1:|file:)/.test(request.url()) || faults.push(request.url()),
    );
    page.on("console", (message) => {
      const isAllowed = allowed.failures && message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !isAllowed)
        faults.push(`${message.text()} ${message.location().url}`);
    });
    page.on("pageerror", (error) => faults.push(`${error.stack}`));
    page.on("dialog", (dialog) => {
      faults.push(`a dialog said ${dialog.message()}`);
      dialog.dismiss();
    });
    await visit(page);
  } catch (error) {
    console.error(page.url(), faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
  assert.deepEqual(faults, []);
}

/**
 * Checks the page as it is: on a desktop in light, and on a phone in dark. With WEIR_SCREENSHOTS, it saves both there.
 * @param {Page} page
 * @param {string} name
 */
export async function review(page, name) {
  await page.evaluate(axe.source);
  for (const [size, colorScheme] of /** @type {const} */ ([
    [PHONE, "dark"],
    [DESKTOP, "light"],
  ])) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    const { violations } = /** @type {axe.AxeResults} */ (
      await page.evaluate("axe.run({resultTypes: ['violations']})")
    );
    const serious = violations.filter(
      ({ impact }) => impact === "serious" || impact === "critical",
    );
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${name}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
      [],
    );
    assert.equal(
      await page.evaluate(() => document.documentElement.scrollWidth),
      size.width,
      `${name} is too wide`,
    );
    const folder = process.env.WEIR_SCREENSHOTS;
    if (folder)
      await page.screenshot({ path: `${folder}/${name}-${size.width}.png`, fullPage: true });
  }
  assert.equal(await page.locator("img").count(), 0, "a name has become markup");
}

/**
 * The canvas's pixels in any of these colours, from the top down.
 * @param {Page} page
 * @param {string[]} colours
 */
export const pixelsIn = (page, colours) =>
  page
    .locator("canvas")
    .evaluate((/** @type {HTMLCanvasElement} */ canvas, colours) => {
      const wanted = colours.map((colour) => Number.parseInt(colour.slice(1), 16));
      const { width, height } = canvas;
      const data = canvas.getContext("2d")?.getImageData(0, 0, width, height).data ?? [];
      const found = [];
      for (let at = 0; at < width * height; at++) {
        const colour = (data[4 * at] << 16) | (data[4 * at + 1] << 8) | data[4 * at + 2];
        if (wanted.includes(colour)) found.push(at);
      }
      // A string crosses from the browser far faster than a list of objects.
      return `${width} ${found.join(" ")}`.trim();
    }, colours)
    .then((text) => {
      const [width, ...found] = text.split(" ").map(Number);
      return found.map((at) => ({ x: at % width, y: Math.floor(at / width) }));
    });
