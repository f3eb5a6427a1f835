/** @file Opening a session, by a one-time link or with a user's token. The token itself is never kept. */
import { send } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { keepSession, sessionToken } from "../core/session.js";
import { codeBlock, field, report } from "../parts/widgets.js";

/** @param {string} code */
async function openSession(code) {
  const response = await send("POST", "/sessions", { headers: { "Sign-In-Code": encodeURI(code) } });
  keepSession((await response.json()).token);
}

/** @param {string} code */
export async function redeemLink(code) {
  history.replaceState(null, "", "#/");
  try {
    await openSession(code);
  } catch (error) {
    if (!sessionToken()) throw error; // a used link is no reason to turn away who is signed in
  }
}

/** @param {Error} [problem] */
export function showSignIn(problem) {
  const slot = h("div", "slot");
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    try {
      const headers = { Authorization: `Bearer ${encodeURI(token.value.trim())}` };
      const { code } = await (await send("POST", "/sign-in-links", { headers })).json();
      await openSession(code);
      location.reload();
    } catch (error) {
      report(slot, { message: /** @type {Error} */ (error).message });
    }
  }
  const form = h(
    "form",
    { class: "card", onsubmit },
    h("img", { src: "web/icon.svg", alt: "" }),
    h("h1", {}, "Sign in"),
    slot,
    h("p", "muted", "On the machine that runs the swarm, this gives you a one-time link:"),
    codeBlock("swarmctl dashboard"),
    field("Or use the token that an administrator gave you", token),
    h("button", "button primary", "Sign in"),
  );
  document.title = "Sign in";
  fill(document.body, h("main", "sign-in", form));
  report(slot, problem);
  token.focus();
}
