/** @file Accounts, for administrators. */
import { call, get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { swarm } from "../core/swarm.js";
import { confirmThen, openDialog } from "../parts/dialog.js";
import {
  button,
  codeBlock,
  copy,
  empty,
  field,
  heading,
  select,
  table,
  watch,
  when,
} from "../parts/widgets.js";

/** @typedef {import("../core/types.js").User} User */

/** @param {User} user */
const showToken = ({ name, token = "" }) =>
  openDialog(`Token for ${name}`, [
    h("p", "muted", "It is shown only now. It signs in here, and is a bearer token for the API."),
    codeBlock(token),
    h(
      "div",
      {},
      button("Copy token", () => copy(token)),
    ),
  ]);

/** @param {?User} user Null for a new one. @param {() => void} refresh */
function edit(user, refresh) {
  const name = h("input", { required: true, autocomplete: "off" });
  const role = select(
    {},
    [
      ["user", "User"],
      ["admin", "Administrator"],
    ],
    user?.role,
  );
  const names = new Set([...swarm.agents.map((agent) => agent.name), ...(user?.agents ?? [])]);
  const boxes = [...names].map((value) =>
    h("input", { type: "checkbox", value, checked: user?.agents.includes(value) }),
  );
  const agents = h(
    "fieldset",
    {},
    h("legend", {}, "Agents"),
    boxes.map((box) => h("label", "check", box, box.value)),
  );
  const showAgents = () => (agents.hidden = role.value === "admin");
  role.onchange = showAgents;
  showAgents();
  async function run() {
    const assigned = agents.hidden ? [] : boxes.filter((box) => box.checked).map((box) => box.value);
    const rights = { role: role.value, agents: assigned };
    if (user) await call("PATCH", path`/users/${user.name}`, rights);
    else showToken(await call("POST", "/users", { name: name.value.trim(), ...rights }));
    refresh();
  }
  const fields = [!user && field("Name", name), field("Role", role), agents];
  openDialog(user ? `Edit ${user.name}` : "Add a user", fields, { label: user ? "Save" : "Add", run });
}

/** @param {User} user @param {() => void} refresh */
function actions(user, refresh) {
  const renew = () =>
    confirmThen(
      `Replace the token of ${user.name}?`,
      "The old one stops working, and so do its sessions.",
      "Replace",
      () => call("POST", path`/users/${user.name}/token`).then(showToken),
    );
  const remove = () =>
    confirmThen(`Remove ${user.name}?`, "Their token stops working at once. Their runs stay.", "Remove", () =>
      call("DELETE", path`/users/${user.name}`).then(refresh),
    );
  return h(
    "div",
    "actions",
    button("Edit", () => edit(user, refresh), { kind: "quiet" }),
    button("New token", renew, { kind: "quiet" }),
    button("Remove", remove, { kind: "quiet" }),
  );
}

/** @type {import("../core/router.js").View} */
export function showUsers(page) {
  /** @type {import("../parts/widgets.js").Column<User>[]} */
  const columns = [
    { title: "Name", cell: (user) => h("strong", {}, user.name) },
    { title: "Role", style: "wide", cell: (user) => (user.role === "admin" ? "Administrator" : "User") },
    {
      title: "Agents",
      style: "main",
      cell: (user) => (user.role === "admin" ? "All" : user.agents.join(", ") || "None"),
    },
    { title: "Added", style: "wide muted", cell: (user) => user.created_at && when(user.created_at) },
    {
      title: "",
      style: "number",
      cell: (user) => (user.builtin ? h("small", "tag", "built in") : actions(user, refresh)),
    },
  ];
  const list = table(
    columns,
    (user) => user.name,
    () => empty("users", "No users", ""),
  );
  const add = button("Add user", () => edit(null, refresh), { kind: "primary", picture: "plus" });
  fill(
    page.root,
    heading("Users", "A user sees only the agents assigned to them, and only their own runs.", add),
    list.element,
  );
  const refresh = watch(page, async () => list.show((await get("/users", page.signal)).users));
}
