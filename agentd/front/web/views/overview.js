/** @file The first page: the graph, what is going on, and the latest runs. */
import { get } from "../core/api.js";
import { fill, h, sync } from "../core/dom.js";
import { onChange, openQuestions, swarm } from "../core/swarm.js";
import { graph } from "../parts/graph.js";
import { runTable } from "../parts/run_table.js";
import { showWaits, waitsOfAgent } from "../parts/waits.js";
import { empty, heading, linkButton, section, watch } from "../parts/widgets.js";

function figures() {
  const healthy = swarm.agents.filter((agent) => agent.healthy).length;
  const all = [...swarm.activity.values()];
  const running = all.reduce((sum, each) => sum + (each.active_runs ?? 0) - (each.waiting_runs ?? 0), 0);
  const { size } = openQuestions();
  const isWell = healthy === swarm.agents.length;
  return [
    {
      label: "Agents healthy",
      value: `${healthy} of ${swarm.agents.length}`,
      href: "#/agents",
      tone: !isWell && "failed",
    },
    {
      label: "Runs at work",
      value: running,
      href: "#/runs?status=running&handoffs=true",
      tone: running > 0 && "running",
    },
    { label: "Waiting for a person", value: size, href: "#/inbox", tone: size > 0 && "waiting" },
  ].map((figure) => (swarm.connected ? figure : { ...figure, value: "–", tone: false }));
}

/** @param {ReturnType<typeof figures>[number]} figure */
const tile = ({ label, value, href, tone }) =>
  h("a", { class: "card tile", href, "data-tone": tone }, h("span", "muted", label), h("strong", {}, value));

/** @type {import("../core/router.js").View} */
export function showOverview(page) {
  const tiles = h("div", "tiles");
  const waits = h("div", "slot flow");
  const recent = runTable(() =>
    empty(
      "runs",
      "No runs yet",
      "Send an agent a message, and watch the handoffs light up.",
      linkButton("Start a chat", "#/chat"),
    ),
  );
  fill(
    page.root,
    heading(
      "Swarm",
      "Who can hand work to whom, and what they are doing now.",
      linkButton("New chat", "#/chat", "chat"),
    ),
    tiles,
    waits,
    h("div", "card", graph(page.signal)),
    section("Latest runs", recent.element),
  );
  const draw = () => {
    sync(tiles, figures(), (figure) => figure.label, tile);
    showWaits(waits, [...swarm.activity.keys()].flatMap(waitsOfAgent));
  };
  onChange(draw, page.signal);
  draw();
  watch(page, async () => {
    /** @type {import("../core/types.js").RunPage} */
    const { runs } = await get("/runs?all=true&top=true&limit=6", page.signal);
    recent.show(runs);
    return runs.some((run) => run.status === "running");
  });
}
