// Chromium on the map of the server whose URL is the script's first argument.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";
import { eventually, PATIENCE_MS } from "./eventually.js";

/** @import {Page} from "playwright-core" */

export const ORIGIN = process.argv[2];
export const TOKEN = readFileSync("prometheus.token", "utf8").trim();

/**
 * Fails on any request to another origin, dialog or error, except the refusal of a token.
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
  try {
    const page = await browser.newPage({ viewport: { width: 1600, height: 900 } });
    page.setDefaultTimeout(PATIENCE_MS);
    page.on(
      "request",
      (request) => new URL(request.url()).origin === ORIGIN || faults.push(request.url()),
    );
    page.on("console", (message) => {
      if (message.type() === "error" && !message.text().includes("status of 401"))
        faults.push(message.text());
    });
    page.on("pageerror", (error) => faults.push(`${error.stack}`));
    page.on("dialog", (dialog) => {
      faults.push(`a dialog said ${dialog.message()}`);
      dialog.dismiss();
    });
    await visit(page);
  } finally {
    await browser.close();
    assert.deepEqual(faults, []);
  }
}

/**
 * @param {Page} page
 * @param {string} token
 */
export async function logIn(page, token) {
  await page.getByLabel("This server needs a token").fill(token);
  await page.getByRole("button", { name: "Use it" }).click();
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

/**
 * @param {Page} page
 * @param {RegExp | string} heading
 */
export const panelShows = (page, heading) =>
  eventually(async () => {
    const text = await page.locator("aside h2").last().innerText();
    typeof heading === "string" ? assert.equal(text, heading) : assert.match(text, heading);
  });
