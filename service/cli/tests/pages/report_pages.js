// Prints each saved report to PDF and opens it on a phone. expected.json has what each must say.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { PHONE, review, withPage } from "./browser.js";

/** @type {Record<string, {headline: string, says: string[]}>} */
const expected = JSON.parse(readFileSync("expected.json", "utf8"));

/**
 * Lines break in other places on paper.
 * @param {string} text
 */
const squeezed = (text) => text.normalize("NFKC").replace(/\s/g, "").toLowerCase();

/** Runs in the page. Each piece of text, and whether all of it can be seen. */
function pieces() {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  /** @type {{text: string, isSeen: boolean}[]} */
  const found = [];
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    // A table's headings are in each cell on a phone, and a drawing's tooltips are not text.
    if (!node.nodeValue?.trim() || node.parentElement?.closest("thead, svg")) continue;
    range.selectNode(node);
    const { left, right, width } = range.getBoundingClientRect();
    found.push({ text: node.nodeValue, isSeen: width > 0 && left >= 0 && right <= innerWidth });
  }
  return found;
}

await withPage(async (page) => {
  for (const [file, { headline, says }] of Object.entries(expected)) {
    await page.goto(`${pathToFileURL(file)}`);
    await review(page, `saved-${file.replace(/\W.*/, "")}`);
    const title = await page.locator("h1").innerText();
    assert.ok(title.includes(headline), `${file}: no ${headline} in ${title}`);
    await page.pdf({ path: "printed.pdf", format: "A4", margin: { left: "1cm", right: "1cm" } });
    const paper = squeezed(
      execFileSync("pdftotext", ["-raw", "-nopgbrk", "printed.pdf", "-"], { encoding: "utf8" }),
    );

    await page.setViewportSize(PHONE);
    for (const summary of await page.locator("summary").all()) await summary.click();
    const all = await page.evaluate(pieces);
    const phone = squeezed(all.map(({ text }) => text).join(""));
    assert.deepEqual(
      all.filter(({ isSeen }) => !isSeen),
      [],
      `${file}: cut off on a phone`,
    );
    assert.deepEqual(
      all.filter(({ text }) => !paper.includes(squeezed(text))),
      [],
      `${file}: not on paper`,
    );
    assert.deepEqual(
      says.filter((text) => !phone.includes(squeezed(text))),
      [],
      `${file}: not said`,
    );
    assert.match(
      phone,
      /20\d\d-\d\d-\d\d[\d:]{8}utc.*inputs/,
      `${file} lacks its date or its inputs`,
    );
  }
});
