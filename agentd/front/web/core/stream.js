/** @file Server-sent events over fetch, since EventSource cannot send a token. */
import { isRefusal, send } from "./api.js";

const RETRY_MS = 1000;

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {Response} response @returns {AsyncGenerator<string>} */
async function* linesOf(response) {
  const reader = /** @type {ReadableStream} */ (response.body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * Reads a stream to its end, taking it up again where it broke. Rejects if the server refuses it.
 * @param {string} target @param {(event: any) => void} onEvent
 * @param {{signal?: AbortSignal, onBreak?: () => void}} options
 */
export async function follow(target, onEvent, { signal, onBreak }) {
  /** @type {Record<string, string>} */
  const headers = {};
  for (let failures = 0; !signal?.aborted; failures++) {
    try {
      let id, data;
      for await (const line of linesOf(await send("GET", target, { headers, signal }))) {
        if (line.startsWith("id:")) id = line.slice(3).trim();
        if (line.startsWith("data:")) data = line.slice(5);
        if (line || !data) continue;
        if (id) headers["Last-Event-ID"] = id;
        onEvent(JSON.parse(data));
        data = undefined;
        failures = 0;
      }
      return;
    } catch (error) {
      if (signal?.aborted) return;
      if (isRefusal(error)) throw error;
    }
    if (failures) onBreak?.(); // one break is only a hiccup
    await sleep(failures ? RETRY_MS : 100);
  }
}
