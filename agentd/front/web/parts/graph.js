/** @file The agents as a graph. The page lays the cards out in layers; the edges are drawn between them. */
import { path } from "../core/api.js";
import { assign, h, svg, sync } from "../core/dom.js";
import { agentNamed, onChange, swarm } from "../core/swarm.js";
import { icon } from "./icons.js";
import { badge } from "./widgets.js";

const FLASH_MS = 1500;

/** @param {string} name */
export function agentBadge(name) {
  const agent = agentNamed(name);
  const { active_runs: active = 0, waiting_runs: waiting = 0 } = swarm.activity.get(name) ?? {};
  if (!swarm.connected) return badge("unknown");
  if (!agent?.healthy) return badge(agent?.model ? "unhealthy" : "down", "failed");
  if (active > waiting)
    return badge(`${active - waiting} running${waiting ? `, ${waiting} waiting` : ""}`, "running");
  return waiting ? badge(`${waiting} waiting`, "waiting") : badge("ready", "completed");
}

/**
 * An agent that is down cannot say whom it calls, so its last word stands.
 * @type {Map<string, string[]>}
 */
const knownPeers = new Map();

/** @param {string} name */
function peersOf(name) {
  knownPeers.set(name, agentNamed(name)?.peers ?? knownPeers.get(name) ?? []);
  return knownPeers.get(name) ?? [];
}

/** Each agent stands in the layer of its shortest path from the entry agent. */
function layers() {
  /** @type {string[][]} */
  const rows = [];
  const placed = new Set();
  for (const { name } of swarm.agents) {
    for (let depth = 0, row = [name]; (row = row.filter((each) => !placed.has(each))).length; depth++) {
      row.forEach((each) => placed.add(each));
      (rows[depth] ??= []).push(...row);
      row = [...new Set(row.flatMap(peersOf))];
    }
  }
  return rows;
}

/** @param {string} name */
function card(name) {
  const agent = agentNamed(name);
  const state = agent && agentBadge(name);
  return h(
    agent ? "a" : "div",
    {
      class: "node",
      href: agent && path`#/agents/${name}`,
      "data-agent": name,
      "data-tone": state?.dataset.tone,
    },
    h(
      "div",
      "node-name",
      icon("agent"),
      h("strong", {}, name),
      name === swarm.me.entry && h("small", "tag", "entry"),
    ),
    h(
      "div",
      { class: "node-model", title: agent?.model },
      agent ? (agent.model ?? "does not answer") : "elsewhere",
    ),
    state,
  );
}

/** @param {DOMRect} from @param {DOMRect} to @param {DOMRect} frame */
function curve(from, to, frame) {
  const isDown = to.top > from.bottom;
  const isLevel = !isDown && to.bottom > from.top;
  const shift = isDown ? 0 : 28; // keeps a way back apart from the way there
  const [x1, x2] = [from, to].map((box) => box.left + box.width / 2 + shift - frame.left);
  const y1 = (isDown || isLevel ? from.bottom : from.top) - frame.top;
  const y2 = (isDown ? to.top - 2 : to.bottom + 2) - frame.top;
  const bend = isLevel ? y1 + 44 : (y1 + y2) / 2;
  return `M${x1} ${y1}C${x1} ${bend} ${x2} ${bend} ${x2} ${y2}`;
}

/** @param {AbortSignal} signal */
export function graph(signal) {
  const arrow = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 8,
    markerHeight: 8,
    orient: "auto",
  };
  const marker = svg(
    "marker",
    { ...arrow, markerUnits: "userSpaceOnUse" },
    svg("path", { d: "M0 0 8 4 0 8z" }),
  );
  const edges = svg("g", {});
  const rows = h("div", "layers");
  const element = h(
    "div",
    "graph",
    svg("svg", { class: "edges", "aria-hidden": "true" }, marker, edges),
    rows,
  );
  /** @type {Map<string, {total: number, litUntil: number}>} */
  const seen = new Map();

  /**
   * A handoff that was over before it could be reported still shows, by its count.
   * @param {string} from @param {string} to
   */
  function isLit(from, to) {
    const activity = swarm.activity.get(from);
    const { active = 0, total = 0 } = activity?.handoffs?.[to] ?? {};
    const last = seen.get(`${from} ${to}`) ?? { total, litUntil: 0 };
    if (total > last.total) {
      last.litUntil = performance.now() + FLASH_MS;
      setTimeout(drawEdges, FLASH_MS + 20);
    }
    if (activity) seen.set(`${from} ${to}`, { ...last, total });
    return active > 0 || performance.now() < last.litUntil;
  }

  function drawEdges() {
    const frame = element.getBoundingClientRect();
    const nodes = [...rows.querySelectorAll(".node")];
    const boxes = new Map(
      nodes.map((node) => [node.getAttribute("data-agent"), node.getBoundingClientRect()]),
    );
    const all = swarm.agents.flatMap(({ name }) => peersOf(name).map((to) => ({ from: name, to })));
    sync(
      edges,
      all,
      ({ from, to }) => `${from} ${to}`,
      () => svg("path", { "marker-end": "url(#arrow)" }),
    );
    all.forEach(({ from, to }, i) => {
      const [start, end] = [boxes.get(from), boxes.get(to)];
      const d = start && end && curve(start, end, frame);
      assign(edges.children[i], {
        d,
        class: isLit(from, to) ? "edge lit" : "edge",
        "data-edge": `${from} ${to}`,
      });
    });
  }

  function draw() {
    const names = layers();
    sync(rows, [...names.keys()], String, () => h("div", "layer"));
    names.forEach((row, i) =>
      sync(rows.children[i], row, String, card, (name) => card(name).textContent ?? ""),
    );
    drawEdges();
  }

  const resizes = new ResizeObserver(drawEdges);
  resizes.observe(element);
  signal.addEventListener("abort", () => resizes.disconnect());
  onChange(draw, signal);
  draw();
  return element;
}
