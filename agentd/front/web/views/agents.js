/** @file The agents, and one agent: its model and its Skills. */
import { call, get, path, query } from "../core/api.js";
import { fill, h, redraw } from "../core/dom.js";
import { faultText, moment, size } from "../core/format.js";
import { agentNamed, isAdmin, onChange, readAgents, swarm } from "../core/swarm.js";
import { agentBadge } from "../parts/graph.js";
import { waitNotice, waitsOfAgent } from "../parts/waits.js";
import {
  button,
  empty,
  facts,
  heading,
  linkButton,
  notice,
  section,
  select,
  table,
  toast,
  watch,
} from "../parts/widgets.js";

/** @typedef {import("../core/types.js").Agent} Agent */

/** @type {import("../core/router.js").View} */
export function showAgents(page) {
  /** @type {import("../parts/widgets.js").Column<Agent>[]} */
  const columns = [
    {
      title: "Agent",
      style: "main",
      cell: ({ name, description, error }) => [
        h("a", { class: "row-link", href: path`#/agents/${name}` }, name),
        h("small", error ? "error" : "muted", error?.message ?? description),
      ],
    },
    { title: "Model", style: "wide muted", cell: (agent) => agent.model },
    { title: "State", cell: (agent) => agentBadge(agent.name) },
  ];
  const list = table(
    columns,
    (agent) => agent.name,
    () => empty("agent", "No agent is assigned to you", "Ask an administrator."),
  );
  fill(page.root, heading("Agents", "Each has its own model, tools and Skills."), list.element);
  const draw = () =>
    list.show(swarm.agents.map((agent) => ({ ...agent, state: agentBadge(agent.name).textContent })));
  onChange(draw, page.signal);
  draw();
}

/** @param {Pick<Agent, "name" | "model" | "models" | "chosen_model">} agent */
function modelSection({ name, model, models = [], chosen_model: chosen }) {
  const picker = select({ "aria-label": "Model" }, models, model);
  /** @param {string} method @param {object} [body] */
  async function change(method, body) {
    toast(`${name} now uses ${(await call(method, path`/agents/${name}/model`, body)).model}`);
    await readAgents();
  }
  const controls = h(
    "div",
    "actions",
    picker,
    button("Change model", () => change("PUT", { model: picker.value }), { kind: "primary" }),
    chosen && button(`Back to ${chosen.instead_of}`, () => change("DELETE")),
  );
  const origin = chosen && `${chosen.by} chose ${chosen.model} (${moment(chosen.at)})`;
  const advice = h(
    "p",
    "muted",
    "These are the models that it has a key for. A change applies to new conversations and Tasks, and lasts until ",
    h("code", {}, "swarmctl up --reset"),
    ". For any other: ",
    h("code", {}, `swarmctl agent model ${name} PROVIDER/MODEL`),
  );
  return section(
    "Model",
    h(
      "div",
      "card summary flow",
      isAdmin() ? controls : h("strong", {}, model),
      chosen?.in_force && h("p", {}, `${origin}, in place of ${chosen.instead_of}.`),
      chosen?.in_force === false &&
        notice({ message: `${origin}, which this agent no longer has.` }, "waiting"),
      isAdmin() && advice,
    ),
  );
}

/** @param {Agent} agent */
function about(agent) {
  const peers = agent.peers?.map((peer, i) => [
    i ? ", " : "",
    agentNamed(peer) ? h("a", { href: path`#/agents/${peer}` }, peer) : peer,
  ]);
  const figures = facts({
    State: agentBadge(agent.name),
    "Hands work to": peers?.length && peers,
    Journal: agent.journal_bytes && size(agent.journal_bytes),
  });
  return h(
    "div",
    "flow roomy",
    heading(
      agent.name,
      [h("a", { href: "#/agents" }, "Agents"), agent.description && ` / ${agent.description}`],
      linkButton("Runs", "#/runs" + query({ agent: agent.name, handoffs: true }), "runs"),
      linkButton("Chat", path`#/chat/${agent.name}`, "chat"),
    ),
    agent.error && notice({ remedy: `swarmctl logs -a ${agent.name}`, ...agent.error }),
    agent.missing_tools?.map(({ toolset, error }) =>
      notice({ message: `It goes without ${toolset}: ${faultText(error)}` }, "waiting"),
    ),
    waitsOfAgent(agent.name).map(waitNotice),
    h("div", "card summary", figures),
  );
}

/** @type {import("../core/router.js").View} */
export function showAgent(page) {
  const [name] = page.params;
  if (!agentNamed(name))
    return fill(
      page.root,
      empty("agent", "There is no such agent", "It has left the swarm, or is not assigned to you."),
    );
  const [top, model] = [h("div", "slot"), h("div", "slot")];
  /** @type {import("../parts/widgets.js").Column<{name: string, description?: string}>[]} */
  const columns = [
    { title: "Skill", cell: (skill) => h("strong", {}, skill.name) },
    { title: "Description", style: "main wraps", cell: (skill) => skill.description },
  ];
  const skills = table(
    columns,
    (skill) => skill.name,
    () => empty("tool", "No Skills", "A Skill is a folder with a SKILL.md and scripts, given to one agent."),
  );
  const skillSection = section("Skills", skills.element);
  page.root.classList.add("reading");
  fill(page.root, top, model, skillSection);
  watch(page, async () => {
    const agent = agentNamed(name) ?? { name, healthy: false };
    redraw(top, { ...agent, state: agentBadge(name).textContent, waits: waitsOfAgent(name) }, about);
    redraw(
      model,
      agent.model
        ? { name, model: agent.model, models: agent.models, chosen_model: agent.chosen_model }
        : null,
      modelSection,
    );
    skillSection.hidden = !agent.model;
    if (agent.model) skills.show((await get(path`/agents/${name}/skills`, page.signal)).skills);
  });
}
