/** @file What every page knows: who is signed in, the agents, and what they are doing now. */
import { get } from "./api.js";
import { openFeed } from "./feed.js";
import { sleep } from "./stream.js";

export const swarm = {
  /** @type {import("./types.js").Me} */
  me: { name: "", role: "", agents: [], swarm: "", entry: "" },
  /** @type {import("./types.js").Agent[]} */
  agents: [],
  /** @type {Map<string, import("./types.js").Activity>} */
  activity: new Map(),
  connected: true,
};

const changes = new EventTarget();
const announce = () => changes.dispatchEvent(new Event("change"));

/** @param {() => void} listener @param {AbortSignal} [signal] */
export const onChange = (listener, signal) => changes.addEventListener("change", listener, { signal });

export const isAdmin = () => swarm.me.role === "admin";

/** @param {string} name */
export const agentNamed = (name) => swarm.agents.find((agent) => agent.name === name);

/** A question waits in every run above it, so several agents may report it. */
export const openQuestions = () =>
  new Set([...swarm.activity.values()].flatMap((each) => each.questions ?? []));

let readings = 0;

export async function readAgents() {
  const reading = ++readings;
  const [me, { agents }] = await Promise.all([get("/me"), get("/agents")]);
  if (reading !== readings) return;
  Object.assign(swarm, { me, agents });
  for (const name of swarm.activity.keys()) if (!agentNamed(name)) swarm.activity.delete(name);
  announce();
}

/** @type {number | undefined} */
let rereading;

/** While the swarm is out of reach, its return is what brings the next try. */
const reread = () => readAgents().catch(() => swarm.connected && (rereading = setTimeout(reread, 2000)));

/** @param {import("./feed.js").News} news */
function take({ connected, agents }) {
  swarm.connected = connected;
  if (!connected) swarm.activity.clear();
  for (const activity of agents) {
    if (swarm.activity.get(activity.agent)?.state !== activity.state) {
      clearTimeout(rereading);
      rereading = setTimeout(reread, 100);
    }
    swarm.activity.set(activity.agent, activity);
  }
  announce();
}

export async function joinSwarm() {
  while (await readAgents().catch(() => true)) await sleep(1000);
  openFeed(take);
}
