/** @file The audit trail, for administrators. */
import { get, path, query } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { faithful, person } from "../core/format.js";
import { swarm } from "../core/swarm.js";
import { pager } from "../parts/pager.js";
import { empty, heading, reportMissing, select, table, watch, when } from "../parts/widgets.js";

/** @typedef {import("../core/types.js").AuditEntry} AuditEntry */

/** @type {[string, string][]} */
const ACTIONS = [
  ["", "All actions"],
  ["run", "Runs"],
  ["question", "Approvals and answers"],
  ["task", "Tasks"],
  ["model", "Models"],
  ["user", "Users"],
  ["session", "Sign-ins"],
  ["refused", "Refusals"],
];

/** @param {AuditEntry} entry */
function subject({ action, target, detail }) {
  const traceId = /^(run|question)\./.test(action) && /^[0-9a-f]{32}/.exec(target ?? "")?.[0];
  const pairs = Object.entries(detail ?? {}).map(
    ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  const text = faithful(pairs.join(", "));
  return [
    traceId ? h("a", { class: "mono", href: path`#/runs/${traceId}` }, target) : faithful(target ?? ""),
    text && h("small", { class: "muted", title: text }, text),
  ];
}

/** @type {import("../parts/widgets.js").Column<AuditEntry>[]} */
const COLUMNS = [
  { title: "When", style: "muted", cell: (entry) => when(entry.at) },
  { title: "Who", cell: (entry) => person(entry.who) },
  {
    title: "Action",
    cell: ({ action, count = 1 }) => [
      h("span", action === "refused" ? "tag error" : "tag", action),
      count > 1 && ` ×${count}`,
    ],
  },
  { title: "Agent", style: "wide", cell: (entry) => entry.agent },
  { title: "What", style: "main", cell: subject },
];

/** @type {import("../core/router.js").View} */
export function showAudit(page) {
  const controls = [
    h("input", { type: "search", name: "user", placeholder: "A user's name", "aria-label": "User" }),
    select({ name: "action", "aria-label": "Action" }, ACTIONS),
    select({ name: "agent", "aria-label": "Agent" }, [
      ["", "All agents"],
      ...swarm.agents.map(({ name }) => name),
    ]),
  ];
  const pages = pager(page.query, controls, () => refresh());
  const missing = h("div", "slot");
  const list = table(
    COLUMNS,
    (entry) => `${entry.agent} ${entry.id}`,
    () => empty("audit", "No entry matches", "Try fewer filters."),
  );
  fill(
    page.root,
    heading("Audit", "Who did what, and when."),
    h("div", "filters", controls),
    missing,
    list.element,
    pages.element,
  );
  const refresh = watch(page, async () => {
    const found = await get("/audit" + query(pages.fields()), page.signal);
    list.show(found.entries);
    pages.show(found.next);
    reportMissing(missing, found.missing);
  });
}
