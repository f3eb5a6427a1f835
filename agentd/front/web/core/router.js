/** @file Addresses. All that a page shows is in the URL's fragment, so any of them can be shared. */
import { query } from "./api.js";

/**
 * @typedef {object} Page
 * @property {HTMLElement} root
 * @property {string[]} params What stood for each `*` of its pattern.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the reader leaves.
 * @typedef {(page: Page) => void} View
 */

export function currentAddress() {
  const [, path, search] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { parts: path.split("/").filter(Boolean), query: new URLSearchParams(search) };
}

/** @param {string} pattern Such as "runs/*". @param {string[]} parts @returns {?string[]} */
export function match(pattern, parts) {
  const wanted = pattern.split("/").filter(Boolean);
  if (wanted.length !== parts.length || wanted.some((part, i) => part !== "*" && part !== parts[i]))
    return null;
  try {
    return parts.filter((_, i) => wanted[i] === "*").map(decodeURIComponent);
  } catch {
    return null;
  }
}

/**
 * Changes the address without leaving the page.
 * @param {Record<string, ?string>} fields
 */
export function remember(fields) {
  const all = { ...Object.fromEntries(currentAddress().query), ...fields };
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + query(all));
}

/** @param {string} address Starts with "#/". */
export function go(address) {
  if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
