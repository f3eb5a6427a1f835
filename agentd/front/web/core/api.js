/** @file Requests to the front door's HTTP API. */
import { dropSession, sessionToken } from "./session.js";

export class ApiError extends Error {
  /** @param {number} status 0 if there was no reply. @param {import("./types.js").Fault} fault */
  constructor(status, { code, message, remedy }) {
    super(message);
    this.status = status;
    this.code = code;
    this.remedy = remedy;
  }
}

/**
 * Whether asking again would get the same answer.
 * @param {unknown} error
 */
export const isRefusal = (error) => error instanceof ApiError && error.status >= 400 && error.status < 500;

/**
 * A template tag that escapes what is put into a path.
 * @param {TemplateStringsArray} parts @param {...string} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {Record<string, string | number | boolean | null | undefined>} fields Empty ones are left out. */
export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  const text = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&");
  return text && `?${text}`;
}

/**
 * @typedef {object} Options
 * @property {object} [body] A Blob is sent as it is, anything else as JSON.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

const signingOut = new AbortController();

/** @type {Promise<never>} What a request comes to once the page is on its way out. */
const never = new Promise(() => {});

/** Ends the page's requests first: the swarm would refuse or break them off, which a browser logs as faults. */
export function signOut() {
  signingOut.abort();
  const headers = { Authorization: `Bearer ${sessionToken()}` };
  return fetch("./sessions/current", { method: "DELETE", headers }).finally(dropSession);
}

/** @param {string} method @param {string} target @param {Options} options @returns {Promise<Response>} */
export async function send(method, target, { body, headers, signal } = {}) {
  const token = sessionToken();
  const isJson = body && !(body instanceof Blob);
  const response = await fetch(`.${target}`, {
    method,
    signal: /** @type {any} */ (AbortSignal).any([signingOut.signal, signal ?? signingOut.signal]),
    cache: "no-store",
    body: body instanceof Blob ? body : JSON.stringify(body),
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(isJson && { "Content-Type": "application/json" }),
      ...headers,
    },
  }).catch((error) => {
    if (signingOut.signal.aborted) return never;
    if (signal?.aborted) throw error;
    throw new ApiError(0, {
      code: "unreachable",
      message: "the swarm does not answer",
      remedy: "swarmctl status",
    });
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  if (response.status === 401 && token && !headers?.Authorization && target !== "/sessions") dropSession();
  throw new ApiError(response.status, reply?.error ?? { code: "failed", message: `HTTP ${response.status}` });
}

/** @param {string} target @param {AbortSignal} [signal] @returns {Promise<any>} */
export const get = async (target, signal) => (await send("GET", target, { signal })).json();

/** @param {string} method @param {string} target @param {object} [body] @returns {Promise<any>} */
export const call = async (method, target, body) => (await send(method, target, { body })).json();

/**
 * Saves a reply as a file. Its type is dropped, so that the browser never renders it.
 * @param {string} target @param {string} name
 */
export async function download(target, name) {
  const content = await (await send("GET", target)).blob();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(content.slice(0, content.size, "application/octet-stream"));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
