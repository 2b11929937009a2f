// Every string reaches the page through here: as text, never markup, and with nothing left unseen.
import { splitUnseen } from "./unseen.js";

function nodes(child) {
  if (child === null || child === undefined || child === false || child === "") return [];
  if (child instanceof Node) return [child];
  return splitUnseen(String(child)).map((part, n) => {
    if (n % 2 === 0) return part;
    const code = part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    return h("span.unseen", { title: "An invisible or direction-changing character" }, `U+${code}`);
  });
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const node of children.flat(Infinity).flatMap(nodes)) fragment.append(node);
  element.replaceChildren(fragment);
  return element;
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** h("a.quiet", {href}, "text", child, [children]) */
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

const drawnFrom = new WeakMap();

/** Redraw only when `data` has changed, so that focus and selected text stay. */
export function redraw(element, data, draw) {
  const state = JSON.stringify(data);
  if (drawnFrom.get(element) === state) return;
  drawnFrom.set(element, state);
  fill(element, draw(data));
}

/** Make `parent` hold exactly `wanted`, moving as little as it can: a moved element loses its focus. */
export function arrange(parent, wanted) {
  const keep = new Set(wanted);
  for (const child of [...parent.children]) if (!keep.has(child)) child.remove();
  wanted.forEach((child, n) => {
    if (parent.children[n] !== child) parent.insertBefore(child, parent.children[n] ?? null);
  });
}

/** A function that shows items in `parent`, keeping one element for each key. */
export function keyedList(parent, keyOf, create, draw) {
  let elements = new Map();
  return (items) => {
    elements = new Map(items.map((item) => {
      const element = elements.get(keyOf(item)) ?? create(item);
      redraw(element, item, draw);
      return [keyOf(item), element];
    }));
    arrange(parent, [...elements.values()]);
  };
}
