/** @file The dialogs that create a Task and start one. */
import { call, get, path, query } from "../core/api.js";
import { h } from "../core/dom.js";
import { go } from "../core/router.js";
import { swarm } from "../core/swarm.js";
import { openDialog } from "./dialog.js";
import { button, field, select } from "./widgets.js";

/** @typedef {import("../core/types.js").Task} Task */

/** @param {string} task @param {Blob} [materials] @param {string} [from] The Task run that is passed on. */
async function start(task, materials, from) {
  const run = await call("POST", path`/tasks/${task}/runs` + query({ from }), materials);
  go(path`#/tasks/${task}/${run.id}`);
}

/** @param {Task} task */
export function askToStart(task) {
  const file = h("input", { type: "file", accept: ".zip,application/zip" });
  const earlier =
    task.materials_from?.length && `It also gets the outputs of ${task.materials_from.join(", ")}.`;
  const content = [
    h("p", "muted", `${task.agent} runs it in a fresh folder. `, earlier || ""),
    field("Material ZIP", file, "Optional. It is unpacked under materials/."),
  ];
  openDialog(`Start ${task.name}`, content, { label: "START", run: () => start(task.name, file.files?.[0]) });
}

/** @param {import("../core/types.js").TaskRun} run Its outputs become another Task's materials. */
export async function askToPassOn(run) {
  /** @type {{tasks: Task[]}} */
  const { tasks } = await get("/tasks");
  const following = tasks[tasks.findIndex((task) => task.name === run.task) + 1];
  const likeliest = tasks.find((task) => task.materials_from?.includes(run.task)) ?? following;
  const next = select(
    { required: true },
    tasks.map((task) => [task.name, `${task.name} (${task.agent})`]),
    likeliest?.name,
  );
  const passOn = () => start(next.value, undefined, run.id);
  const hint = `It starts with these outputs of ${run.task}, and takes any others from the runs that led to them.`;
  const content = field("Next Task", next, hint);
  openDialog("Pass the outputs on", content, { label: "START", run: passOn });
}

/** @param {() => void} onRemove */
function stepFields(onRemove) {
  const text = h("textarea", { required: true, rows: 2 });
  const kind = select({}, [
    ["prompt", "Prompt"],
    ["run", "Command"],
  ]);
  const retry = h("input", { type: "number", min: 0, placeholder: "0" });
  const timeout = h("input", { placeholder: "such as 5m" });
  const onFailure = select({}, [
    ["stop", "Stop"],
    ["continue", "Continue"],
  ]);
  const element = h(
    "fieldset",
    {},
    h(
      "legend",
      "actions",
      "Step",
      button("Remove step", onRemove, { kind: "quiet", picture: "close", bare: true }),
    ),
    field("What to do", text),
    field("Kind", kind),
    field("Retries", retry),
    field("Timeout", timeout),
    field("On failure", onFailure),
  );
  const read = () => ({
    [kind.value]: text.value,
    retry: Number(retry.value) || undefined,
    timeout: timeout.value.trim() || undefined,
    on_failure: onFailure.value,
  });
  return { element, read };
}

export function askToCreate() {
  const name = h("input", { required: true, autocomplete: "off" });
  const agent = select(
    {},
    swarm.agents.map((each) => each.name),
  );
  const description = h("input");
  const outputs = h("textarea", { rows: 2, placeholder: "report.md" });
  const list = h("div", "flow");
  /** @type {ReturnType<typeof stepFields>[]} */
  const steps = [];
  function addStep() {
    const step = stepFields(() => step.element.remove());
    steps.push(step);
    list.append(step.element);
  }
  async function run() {
    /** @type {{tasks: Task[]}} */
    const { tasks } = await get("/tasks");
    if (tasks.some((task) => task.name === name.value.trim()))
      throw new Error("there is a Task of that name already");
    const task = await call("POST", "/tasks", {
      name: name.value.trim(),
      agent: agent.value,
      description: description.value.trim() || undefined,
      steps: steps.filter((step) => step.element.isConnected).map((step) => step.read()),
      outputs: outputs.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean),
    });
    go(path`#/tasks/${task.name}`);
  }
  addStep();
  const content = [
    h("div", "pair", field("Name", name), field("Agent", agent)),
    field("Description", description),
    list,
    h("div", {}, button("Add step", addStep, { picture: "plus" })),
    field("Outputs", outputs, "One file to a line. The Task completes only if it has made each of them."),
  ];
  openDialog("New Task", content, { label: "Create", run });
}
