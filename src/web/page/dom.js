// Builds elements, and brings the page up to date with them in place.

const SVG_TAGS = new Set(["svg", "path"]);
const HIDDEN_CHARACTERS = /(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu;
/** For this long, a row that is gone stays while it has the focus or selected text. */
const LINGER_MS = 60_000;

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {number} share */
export const percent = (share) =>
  `${Number((Math.max(0, Math.min(1, share || 0)) * 100).toFixed(3))}%`;

/**
 * Users' text only ever becomes text nodes, and what would turn or hide other text is spelt out.
 * @param {Content} content
 * @returns {Node[]}
 */
function nodesOf(content) {
  if (Array.isArray(content)) return content.flatMap(nodesOf);
  if (content instanceof Node) return [content];
  if (content === null || content === undefined || content === false || content === "") return [];
  const escape = (/** @type {string} */ one) =>
    `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return [document.createTextNode(String(content).replace(HIDDEN_CHARACTERS, escape))];
}

/**
 * An element with `data-key` stays the same one from update to update, wherever it moves in its
 * parent. One with `data-lingers` is not taken from under its reader.
 * @param {string} name Like "div.panel.wide".
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function make(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [attribute, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false)
      setAttribute(element, attribute, String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @type {(element: Element, name: string, value: string) => void} */
function setAttribute(element, name, value) {
  // The content security policy forbids the attribute, and allows the property.
  if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(name, value);
}

/** @type {(share: number, behind?: number) => Element} */
export function meter(share, behind = 0) {
  const part = (/** @type {string} */ name, /** @type {number} */ amount) =>
    make(name, { style: `width: ${percent(amount)}` });
  return make("div.meter", {}, part("div.held", behind), part("div", share));
}

/** @type {(left: Content, right: Content, key?: string) => Element} */
export const line = (left, right, key) =>
  make("div.line", { "data-key": key }, make("span", {}, left), make("span.faint", {}, right));

/** @param {Node} node */
function isInUse(node) {
  const selection = document.getSelection();
  const ends =
    selection && !selection.isCollapsed ? [selection.anchorNode, selection.focusNode] : [];
  return [document.activeElement, ...ends].some((one) => node.contains(one));
}

/** @param {Node} parent */
function childrenByKey(parent) {
  /** @type {Map<string, ChildNode>} */
  const children = new Map();
  /** @type {Record<string, number>} */
  const seen = {};
  for (const child of parent.childNodes) {
    const own =
      child instanceof Element ? (child.getAttribute("data-key") ?? child.classList[0]) : "";
    const kind = `${child.nodeName} ${own}`;
    children.set(`${kind} ${(seen[kind] = (seen[kind] ?? 0) + 1)}`, child);
  }
  return children;
}

/** @type {(node: Node, wanted: Node) => void} */
function update(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  updateChildren(node, wanted);
}

/** @param {Node} node */
function lingers(node) {
  if (!(node instanceof HTMLElement && "lingers" in node.dataset && isInUse(node))) return false;
  node.dataset.gone ??= String(performance.now());
  return performance.now() - Number(node.dataset.gone) < LINGER_MS;
}

/** @type {(parent: Node, wanted: Node) => void} */
function updateChildren(parent, wanted) {
  const present = childrenByKey(parent);
  const next = childrenByKey(wanted);
  for (const [key, node] of present) {
    if (!next.has(key) && !lingers(node)) node.remove();
  }
  let cursor = parent.firstChild;
  for (const [key, fresh] of next) {
    const node = present.get(key);
    if (node) update(node, fresh);
    if (cursor !== node && cursor instanceof Element && cursor.hasAttribute("data-gone"))
      cursor = cursor.nextSibling;
    // Moving a node takes the focus and the selection from it, so the others move around it.
    if (node && (node === cursor || isInUse(node))) cursor = node.nextSibling;
    else parent.insertBefore(node ?? fresh, cursor);
  }
}

/**
 * Makes these the children of the element with that id, and changes no more than it must.
 * @param {string} id
 * @param {Content[]} children
 */
export function fill(id, ...children) {
  const selection = /** @type {Selection} */ (document.getSelection());
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
  updateChildren(byId(id), make("div", {}, children));
  // A selection loses its place in a text that changes, such as a running time.
  const hasMoved = selection.anchorOffset !== anchorOffset || selection.focusOffset !== focusOffset;
  if (isCollapsed || !hasMoved || !anchorNode?.isConnected || !focusNode?.isConnected) return;
  /** @type {(node: Node, offset: number) => number} */
  const within = (node, offset) =>
    Math.min(offset, node.nodeValue?.length ?? node.childNodes.length);
  selection.setBaseAndExtent(
    anchorNode,
    within(anchorNode, anchorOffset),
    focusNode,
    within(focusNode, focusOffset),
  );
}
