// Makes elements, and brings the page up to date without replacing what has not changed.

/** @import {Child} from "./types.js" */

const SVG = new Set(["svg", "g", "path", "line", "text", "circle"]);
const HANDLERS = /** @type {const} */ ([
  "onclick",
  "oninput",
  "onsubmit",
  "onkeydown",
  "onpointermove",
  "onpointerleave",
  "onblur",
]);

/**
 * Strings become text and never markup, since names come from devices.
 * @param {string} name A tag, and any classes after dots.
 * @param {Record<string, unknown>} [attributes]
 * @param {Child[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [key]: value });
    else if (value != null && value !== false)
      element.setAttribute(key, value === true ? "" : `${value}`);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...leaves(children));
  return element;
}

/** @type {(child: Child) => (Node | string)[]} */
const leaves = (child) => (Array.isArray(child) ? child.flatMap(leaves) : child ? [child] : []);

/**
 * Makes the children of `parent` like these. Elements are matched by `data-key`, or else by their
 * order. One with `data-keep` is left as it is.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const fresh = h("div", {}, ...children);
  patchChildren(parent, fresh);
}

/** @param {Node} node */
const keyOf = (node) =>
  node instanceof Element
    ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.id}`
    : node.nodeName;

/**
 * @param {Element} parent
 * @param {Element} fresh
 */
function patchChildren(parent, fresh) {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const wanted = [...fresh.childNodes].map((node) => {
    const old = unused.get(keyOf(node))?.shift();
    if (old) patchNode(old, node);
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let cursor = parent.firstChild;
  for (const node of wanted) {
    // Moving a node would take its focus and its selection, so the others move around it.
    if (node === cursor || (node.parentNode === parent && isInUse(node) && follows(node, cursor)))
      cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/** @param {Node} node */
const isInUse = (node) =>
  node.contains(document.activeElement) ||
  (getSelection()?.isCollapsed === false && getSelection()?.containsNode(node, true));

/** @type {(node: Node, cursor: Node | null) => boolean} */
const follows = (node, cursor) =>
  Boolean(cursor && cursor.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patchNode(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    if (name === "value" && old instanceof HTMLInputElement && old !== document.activeElement)
      old.value = value ?? "";
  }
  for (const name of HANDLERS) Object.assign(old, { [name]: Reflect.get(fresh, name) });
  patchChildren(old, fresh);
}

/**
 * A form's handler, which is given its values.
 * @param {(values: Record<string, string>) => unknown} act
 */
export const submitted = (act) => (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))];
  act(Object.fromEntries(entries.map(([name, value]) => [name, `${value}`])));
};
