/** @file Building elements. Strings always become text nodes: nothing in the dashboard parses markup. */

/**
 * @typedef {Node | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | (Leaf | Leaf[])[]} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes
 */

/** @param {Element} element @param {Attributes} attributes `onNAME` adds a listener; false and null are absent. */
export function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
}

/** @param {ParentNode} parent @param {Child[]} children */
function append(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) append(parent, child);
    else if (child || child === 0) parent.append(child instanceof Node ? child : String(child));
  }
}

/** @param {Element} element @param {...Child} children These replace what it held. */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  append(fragment, children);
  element.replaceChildren(fragment);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes | string} [attributes] A string is the class. @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  if (typeof attributes === "string") element.className = attributes;
  else assign(element, attributes);
  append(element, children);
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {...Child} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  assign(element, attributes);
  append(element, children);
  return element;
}

const FOCUSABLE = "a, button, input, select, textarea, summary";

/** @type {WeakMap<Element, Map<string, {element: Element, stamp: string}>>} */
const shown = new WeakMap();

/** @param {Element} old @param {Element} fresh */
function replaceKeepingFocus(old, fresh) {
  const place = [old, ...old.querySelectorAll(FOCUSABLE)].findIndex(
    (each) => each === document.activeElement,
  );
  old.replaceWith(fresh);
  const heir = [fresh, ...fresh.querySelectorAll(FOCUSABLE)][place];
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Gives `parent` one element for each item. An element is rebuilt only when its item's stamp changes, so a live
 * list keeps the reader's focus, selection and half-typed answers.
 * @template T
 * @param {Element} parent @param {T[]} items @param {(item: T) => string} keyOf
 * @param {(item: T) => Element} render @param {(item: T) => string} [stampOf]
 */
export function sync(parent, items, keyOf, render, stampOf = (item) => JSON.stringify(item)) {
  const before = shown.get(parent);
  const after = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const stamp = stampOf(item);
    const old = before?.get(key);
    const element = old?.stamp === stamp ? old.element : render(item);
    if (old && old.element !== element) replaceKeepingFocus(old.element, element);
    after.set(key, { element, stamp });
  }
  for (const [key, { element }] of before ?? []) if (!after.has(key)) element.remove();
  let next = parent.firstElementChild;
  for (const { element } of after.values()) {
    if (element === next) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  }
  shown.set(parent, after);
}

/**
 * Like sync(), for one thing that is drawn from `data`; for null, nothing is.
 * @template T
 * @param {Element} parent @param {T | null | undefined} data @param {(data: T) => Element} render
 */
export function redraw(parent, data, render) {
  sync(parent, data == null ? [] : [data], () => "", render);
}
