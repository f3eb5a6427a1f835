/** @file A table of runs. */
import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { cost, duration, person, tokens } from "../core/format.js";
import { badge, table, when } from "./widgets.js";

/** @typedef {import("../core/types.js").Run} Run */

/** @type {import("./widgets.js").Column<Run>[]} */
const COLUMNS = [
  { title: "Status", cell: (run) => badge(run.status) },
  {
    title: "Message",
    style: "main",
    cell: (run) => [
      h(
        "a",
        { class: "row-link", href: path`#/runs/${run.trace_id}` },
        run.message?.trim() || "(no message)",
      ),
      run.status === "failed" && h("small", "error", run.error?.message),
    ],
  },
  { title: "Agent", cell: (run) => run.agent },
  { title: "By", style: "wide muted", cell: (run) => person(run.caller) },
  { title: "Started", style: "wide muted", cell: (run) => when(run.started_at) },
  { title: "Time", style: "wide number", cell: (run) => duration(run.duration_ms) },
  { title: "Tokens", style: "wide number", cell: (run) => tokens(run.usage) },
  { title: "Cost", style: "wide number", cell: (run) => cost(run.usage) },
];

/** @param {() => Element} whenEmpty */
export const runTable = (whenEmpty) => table(COLUMNS, (run) => run.trace_id, whenEmpty);
