/** @file Server-sent events over fetch, since EventSource cannot send a token. */
import { ApiError, send } from "./api.js";

const RETRY_MS = 1500;

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {Response} response @returns {AsyncGenerator<string>} */
async function* linesOf(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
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
  while (!signal?.aborted) {
    try {
      let id, data;
      for await (const line of linesOf(await send("GET", target, { headers, signal }))) {
        if (line.startsWith("id:")) id = line.slice(3).trim();
        if (line.startsWith("data:")) data = line.slice(5);
        if (line || !data) continue;
        if (id) headers["Last-Event-ID"] = id;
        onEvent(JSON.parse(data));
        data = undefined;
      }
      return;
    } catch (error) {
      if (signal?.aborted) return;
      if (error instanceof ApiError && error.status >= 400 && error.status < 500) throw error;
    }
    onBreak?.();
    await sleep(RETRY_MS);
  }
}
