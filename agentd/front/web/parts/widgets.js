/** @file The small pieces that pages are made of. */
import { ApiError } from "../core/api.js";
import { fill, h, redraw, sync } from "../core/dom.js";
import { asText, faithful, moment } from "../core/format.js";
import { keepFresh } from "../core/live.js";
import { swarm } from "../core/swarm.js";
import { icon } from "./icons.js";

/**
 * @typedef {import("../core/dom.js").Child} Child
 * @typedef {import("./icons.js").IconName} IconName
 * @typedef {{message: string, remedy?: string}} Problem
 */

/** @param {string} text */
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} status Also its colour, unless `tone` is given. */
export const badge = (status, tone = status) =>
  h("span", { class: "badge", "data-tone": tone }, sentence(status));

/** @param {string} time */
export const when = (time) =>
  h("time", { datetime: time, title: new Date(time).toLocaleString() }, moment(time));

/** @param {string} title @param {Child} about @param {...Child} actions */
export const heading = (title, about, ...actions) =>
  h(
    "header",
    "heading",
    h("div", {}, h("h1", {}, title), h("p", "muted", about)),
    h("div", "actions", ...actions),
  );

/** @param {string} title @param {...Child} content */
export const section = (title, ...content) => h("section", "section", h("h2", {}, title), ...content);

/** @param {IconName} picture @param {string} title @param {Child} advice @param {Child} [action] */
export const empty = (picture, title, advice, action) =>
  h("div", "empty", icon(picture), h("h2", {}, title), h("p", "muted", advice), action);

/** @param {Problem} problem */
export const notice = ({ message, remedy }, tone = "failed") =>
  h(
    "div",
    { class: "notice", role: "alert", "data-tone": tone },
    icon("warning"),
    h("div", {}, h("p", {}, message), remedy && h("p", "muted", "Try: ", h("code", {}, remedy))),
  );

/** @param {Element} slot @param {?Problem} [problem] Without one, the slot is emptied. */
export const report = (slot, problem, tone = "failed") =>
  redraw(slot, problem && { message: problem.message, remedy: problem.remedy }, (shown) =>
    notice(shown, tone),
  );

/** @param {Element} slot @param {string[]} [agents] Those that a list had to go without. */
export const reportMissing = (slot, agents = []) =>
  report(
    slot,
    agents.length ? { message: `Not shown: ${agents.join(", ")} did not answer.` } : null,
    "waiting",
  );

/** @param {string} text */
export function toast(text, tone = "completed") {
  const element = h("div", { class: "toast", "data-tone": tone }, text);
  document.querySelector(".toasts")?.append(element);
  setTimeout(() => element.remove(), tone === "failed" ? 10_000 : 3000);
}

/**
 * A button that rests while its action runs, and says so if that fails.
 * @param {string} label @param {() => unknown} action
 * @param {{kind?: "primary" | "danger" | "quiet", picture?: IconName, bare?: boolean}} look `bare`: no words.
 */
export function button(label, action, { kind, picture, bare } = {}) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(/** @type {Error} */ (error).message, "failed");
    }
    element.ariaBusy = null;
  };
  const named = bare ? { "aria-label": label, title: label } : {};
  const element = h("button", { type: "button", class: `button ${kind ?? ""}`, onclick, ...named });
  fill(element, picture && icon(picture), !bare && label);
  return element;
}

/** @param {string} label @param {string} href @param {IconName} [picture] */
export const linkButton = (label, href, picture) =>
  h("a", { class: "button", href }, picture && icon(picture), label);

/** @param {string} text */
export const copy = (text) => navigator.clipboard.writeText(text).then(() => toast("Copied"));

export const shareButton = () => button("Copy link", () => copy(location.href), { picture: "link" });

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export const field = (label, control, hint) =>
  h("div", "field", h("label", {}, h("span", {}, label), control), hint && h("small", "muted", hint));

/**
 * @param {import("../core/dom.js").Attributes} attributes
 * @param {(string | [value: string, label: string])[]} options @param {?string} [chosen]
 */
export function select(attributes, options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** @param {Record<string, Child>} pairs Empty ones are left out. */
export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** @param {string} text */
export const codeBlock = (text) => h("pre", "code", text);

/**
 * A tool's arguments, each under its name.
 * @param {unknown} given A value, or its JSON text.
 */
export function argumentList(given) {
  let value = given;
  try {
    if (typeof given === "string") value = JSON.parse(given);
  } catch {
    // Cut short or malformed: it is shown as it is.
  }
  if (!value || typeof value !== "object" || Array.isArray(value)) return codeBlock(faithful(asText(value)));
  const pairs = Object.entries(value);
  const rows = pairs.map(([name, each]) => [
    h("dt", {}, faithful(name)),
    h("dd", {}, codeBlock(faithful(asText(each)))),
  ]);
  return pairs.length ? h("dl", "arguments", rows) : h("p", "muted", "No arguments");
}

/**
 * @template T
 * @typedef {{title: string, cell: (item: T) => Child, style?: string}} Column `style` is a class: `main` takes the
 * spare width, `number` aligns right, and `wide` is left out of a narrow window.
 */

/**
 * @template T
 * @param {Column<T>[]} columns @param {(item: T) => string} keyOf @param {() => Element} whenEmpty
 */
export function table(columns, keyOf, whenEmpty) {
  const body = h("tbody");
  const head = h(
    "tr",
    {},
    columns.map(({ title, style }) => h("th", { class: style, scope: "col" }, title)),
  );
  const whole = h("table", "table", h("thead", {}, head), body);
  const element = h("div", "card", h("p", "loading", "Loading…"));
  /** @param {T} item */
  const row = (item) =>
    h(
      "tr",
      {},
      columns.map(({ cell, style }) => h("td", { class: style }, cell(item))),
    );
  /** @param {T[]} items */
  function show(items) {
    sync(body, items, keyOf, row);
    if (!items.length) fill(element, whenEmpty());
    else if (!whole.parentNode) fill(element, whole);
  }
  return { element, show };
}

/**
 * keepFresh() for a page, with its failures shown under the page's heading.
 * @param {import("../core/router.js").Page} page @param {() => Promise<boolean | void>} read
 */
export function watch(page, read) {
  const slot = h("div", "slot");
  const top = page.root.querySelector(".heading");
  if (top) top.after(slot);
  else page.root.prepend(slot);
  return keepFresh(page.signal, read, (error) => {
    page.root.classList.toggle("failing", Boolean(error));
    const status = error instanceof ApiError ? error.status : null;
    const isOffline = status === 0 && !swarm.connected; // the frame says so already
    redraw(slot, isOffline ? null : error?.message, (message) =>
      status === 404 || status === 403
        ? h("div", "card", empty("search", status === 404 ? "Not found" : "Not allowed", sentence(message)))
        : notice(error ?? { message }),
    );
  });
}
