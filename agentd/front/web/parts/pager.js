/** @file Filters and pages for a list whose API takes `before` and gives `next`. Both live in the address. */
import { h, redraw } from "../core/dom.js";
import { remember } from "../core/router.js";
import { button } from "./widgets.js";

const TYPING_MS = 150;

/**
 * @param {URLSearchParams} query @param {(HTMLInputElement | HTMLSelectElement)[]} controls Named as in the query.
 * @param {() => void} reload
 */
export function pager(query, controls, reload) {
  /** The `before` of each page that led here. */
  let trail = query.getAll("before");
  /** @type {number | undefined} */
  let typing;
  const element = h("div");

  /** @param {HTMLInputElement | HTMLSelectElement} control */
  const valueOf = (control) =>
    control instanceof HTMLInputElement && control.type === "checkbox"
      ? control.checked
        ? "true"
        : ""
      : control.value.trim();
  /** @returns {Record<string, string>} */
  const fields = () => ({
    ...Object.fromEntries(controls.map((control) => [control.name, valueOf(control)])),
    before: trail.at(-1) ?? "",
  });

  /** @param {string[]} pages */
  function turnTo(pages) {
    trail = pages;
    remember(fields());
    reload();
  }

  for (const control of controls) {
    if (control instanceof HTMLInputElement && control.type === "checkbox")
      control.checked = query.has(control.name);
    else control.value = query.get(control.name) ?? "";
    control.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(() => control.isConnected && turnTo([]), control.type === "search" ? TYPING_MS : 0);
    });
  }

  /** @param {?string} next */
  const show = (next) =>
    redraw(element, { next, trail }, () =>
      h(
        "nav",
        { class: "actions pager", "aria-label": "Pages" },
        trail.length > 0 && button("Newer", () => turnTo(trail.slice(0, -1))),
        next && button("Older", () => turnTo([...trail, next])),
      ),
    );

  return { element, fields, show, isFiltered: () => Object.values(fields()).some(Boolean) };
}
