/** @file The runs of all agents, with search, filters and pages. */
import { get, path, query } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { swarm } from "../core/swarm.js";
import { pager } from "../parts/pager.js";
import { runTable } from "../parts/run_table.js";
import { empty, heading, linkButton, reportMissing, select, watch } from "../parts/widgets.js";

const STATUSES = ["running", "waiting", "completed", "failed", "cancelled"];

/** @type {import("../core/router.js").View} */
export function showRuns(page) {
  const search = h("input", {
    type: "search",
    name: "q",
    placeholder: "Search messages, results and ids",
    "aria-label": "Search",
  });
  const agents = select({ name: "agent", "aria-label": "Agent" }, [
    ["", "All agents"],
    ...swarm.agents.map(({ name }) => name),
  ]);
  const statuses = select({ name: "status", "aria-label": "Status" }, [["", "Any status"], ...STATUSES]);
  const withHandoffs = h("input", { type: "checkbox", name: "handoffs" });
  const pages = pager(page.query, [search, agents, statuses, withHandoffs], () => refresh());
  const missing = h("div", "slot");
  const list = runTable(() =>
    pages.isFiltered()
      ? empty("search", "No run matches", "Try fewer words or filters, or include handoffs.")
      : empty(
          "runs",
          "No runs yet",
          "Each message to an agent starts one.",
          linkButton("Start a chat", "#/chat"),
        ),
  );
  fill(
    page.root,
    heading("Runs", "Each message that an agent was given, newest first."),
    h("div", "filters", search, agents, statuses, h("label", "check", withHandoffs, "Include handoffs")),
    missing,
    list.element,
    pages.element,
  );
  const refresh = watch(page, async () => {
    const { agent, handoffs, ...filters } = pages.fields();
    const source = agent ? path`/agents/${agent}/runs` : "/runs";
    /** @type {import("../core/types.js").RunPage} */
    const found = await get(source + query({ ...filters, all: !agent, top: !handoffs }), page.signal);
    list.show(found.runs);
    pages.show(found.next);
    reportMissing(missing, found.missing);
    return found.runs.some((run) => run.status === "running");
  });
}
