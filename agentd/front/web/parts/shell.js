/** @file What surrounds every page: navigation, the connection's state, the theme and the keyboard. */
import { signOut } from "../core/api.js";
import { assign, fill, h } from "../core/dom.js";
import { go } from "../core/router.js";
import { isAdmin, onChange, openQuestions, swarm } from "../core/swarm.js";
import { openDialog } from "./dialog.js";
import { icon } from "./icons.js";
import { button, report } from "./widgets.js";

/** @type {{name: string, title: string, picture: import("./icons.js").IconName, key: string, admin?: boolean}[]} */
const SECTIONS = [
  { name: "", title: "Swarm", picture: "swarm", key: "s" },
  { name: "runs", title: "Runs", picture: "runs", key: "r" },
  { name: "chat", title: "Chat", picture: "chat", key: "c" },
  { name: "inbox", title: "Inbox", picture: "inbox", key: "i" },
  { name: "tasks", title: "Tasks", picture: "tasks", key: "t" },
  { name: "agents", title: "Agents", picture: "agent", key: "a" },
  { name: "users", title: "Users", picture: "users", key: "u", admin: true },
  { name: "audit", title: "Audit", picture: "audit", key: "d", admin: true },
];
const sections = () => SECTIONS.filter(({ admin }) => !admin || isAdmin());

export const applyTheme = () =>
  assign(document.documentElement, { "data-theme": localStorage.getItem("theme") });

/** Switching back to the system's own theme follows the system again. */
function switchTheme() {
  if (localStorage.getItem("theme")) localStorage.removeItem("theme");
  else localStorage.setItem("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}

function showKeys() {
  const keys = [
    ...sections().map(({ key, title }) => [`g ${key}`, `Go to ${title}`]),
    ["/", "Search, or write a message"],
    ["j k", "Next and previous row"],
    ["↑ ↓ ← →", "Move through a call tree"],
    ["?", "This list"],
  ];
  const rows = keys.map(([key, what]) => [
    h(
      "dt",
      {},
      key.split(" ").map((one) => h("kbd", {}, one)),
    ),
    h("dd", {}, what),
  ]);
  openDialog("Keyboard", h("dl", "keys", rows));
}

/** @param {number} step */
function moveRow(step) {
  const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("main .row-link")]);
  links[links.findIndex((link) => link === document.activeElement) + step]?.focus();
}

function listenToKeys() {
  /** @type {Record<string, () => void>} */
  const actions = {
    "?": showKeys,
    "/": () =>
      /** @type {?HTMLElement} */ (document.querySelector("main [type=search], main textarea"))?.focus(),
    j: () => moveRow(1),
    k: () => moveRow(-1),
  };
  let previous = "";
  addEventListener("keydown", (event) => {
    const typedIn = /** @type {HTMLElement} */ (event.target).closest("input, textarea, select, dialog");
    if (typedIn instanceof HTMLElement && event.key === "Escape") typedIn.blur();
    if (typedIn || event.ctrlKey || event.metaKey || event.altKey) return;
    const target = previous === "g" && sections().find(({ key }) => key === event.key);
    previous = event.key;
    if (target) go(`#/${target.name}`);
    else if (event.key in actions) actions[event.key]();
    else return;
    event.preventDefault();
  });
}

function account() {
  return h(
    "div",
    "account",
    h("span", { class: "who", title: swarm.me.role }, swarm.me.name),
    button("Keyboard shortcuts", showKeys, { kind: "quiet", picture: "keys", bare: true }),
    button("Switch theme", switchTheme, { kind: "quiet", picture: "theme", bare: true }),
    button("Sign out", signOut, { kind: "quiet", picture: "leave", bare: true }),
  );
}

/** Draws it, and gives the function that makes room for a page of a section. */
export function openShell() {
  const waiting = h("span", "count");
  const links = sections().map(({ name, title, picture }) =>
    h("a", { href: `#/${name}` }, icon(picture), h("span", {}, title), name === "inbox" && waiting),
  );
  const brand = h(
    "div",
    "brand",
    h("img", { src: "web/icon.svg", alt: "" }),
    h("strong", {}, swarm.me.swarm),
  );
  const connection = h("div", "connection");
  const main = h("main");
  const sidebar = h("aside", "sidebar", brand, h("nav", { "aria-label": "Sections" }, links), account());
  const toasts = h("div", { class: "toasts", role: "status" });
  fill(document.body, h("div", "shell", sidebar, h("div", "content", connection, main)), toasts);

  let title = "";
  function update() {
    const { size } = openQuestions();
    fill(waiting, size > 0 && size);
    document.title = `${size ? `(${size}) ` : ""}${title} · ${swarm.me.swarm}`;
    const lost = {
      message: "The swarm does not answer. This page keeps trying.",
      remedy: "swarmctl status",
    };
    report(connection, swarm.connected ? null : lost, "waiting");
  }
  onChange(update);
  listenToKeys();

  /** @param {string} name */
  return (name) => {
    title = SECTIONS.find((section) => section.name === name)?.title ?? "Not found";
    for (const link of links) assign(link, { "aria-current": link.hash === `#/${name}` && "page" });
    const root = h("div", { class: "page", tabindex: -1 });
    fill(main, root);
    root.focus();
    main.scrollTo(0, 0);
    update();
    return root;
  };
}
