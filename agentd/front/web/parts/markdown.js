/**
 * @file Markdown as elements. HTML in it stays text, links go only to the web or to mail, and an image is a
 * link, so that a model cannot make the browser fetch anything.
 */
import { h } from "../core/dom.js";

/** @typedef {import("../core/dom.js").Leaf} Leaf */

const MAX_DEPTH = 8;

// Each repetition is bounded or stops at its own opening mark, which keeps the time linear.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /``(?<quoted>[^\n]{1,500}?)``/,
    /`(?<code>[^`\n]+)`/,
    /!?\[(?<label>[^[\]\n]*)\]\((?<target>(?:[^()\s]|\([^()\s]*\))+)(?: "[^"\n]*")?\)/,
    /(?<url>https?:\/\/[^\s<>()]{0,2000}[^\s<>().,;:!?'"*_])/,
    /\*\*(?<strong>\S[^\n]{0,500}?)\*\*(?!\*)/,
    /~~(?<del>[^~\n]+)~~/,
    /\*(?<em>[^*\s](?:[^*\n]*[^*\s])?)\*/,
    /\b_(?<underscored>[^_\n]+)_\b/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);
const FENCE = /^ {0,3}(`{3,}|~{3,})/;
const HEADING = /^(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: ?\1){2,200} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const DIVIDER = /^ *\|? ?:?-[-:| ]*$/;

/** @param {string} target @param {Leaf[]} label */
const link = (target, label) =>
  h("a", { href: target, title: target, target: "_blank", rel: "noreferrer" }, label);

/** @param {RegExpMatchArray} found @param {number} depth @returns {Leaf} */
function mark(found, depth) {
  const { escaped, quoted, code, label, target, url, strong, del, em, underscored } = found.groups ?? {};
  if (escaped) return escaped;
  if (quoted ?? code) return h("code", {}, quoted ?? code);
  if (url) return link(url, [url]);
  if (target) return /^(https?:\/\/|mailto:)/i.test(target) ? link(target, [label || target]) : found[0];
  return h(strong ? "strong" : del ? "del" : "em", {}, inline(strong ?? del ?? em ?? underscored, depth + 1));
}

/** @param {string} text @returns {Leaf[]} */
function inline(text, depth = 0) {
  /** @type {Leaf[]} */
  const pieces = [];
  let at = 0;
  for (const found of depth < MAX_DEPTH ? text.matchAll(INLINE) : []) {
    pieces.push(text.slice(at, found.index), mark(found, depth));
    at = Number(found.index) + found[0].length;
  }
  return [...pieces, text.slice(at)];
}

class Lines {
  /** @param {string[]} lines */
  constructor(lines) {
    this.lines = lines;
    this.at = 0;
  }
  get more() {
    return this.at < this.lines.length;
  }
  peek(ahead = 0) {
    return this.lines[this.at + ahead] ?? "";
  }
  take() {
    return this.lines[this.at++] ?? "";
  }
  /** @param {(line: string) => unknown} belongs */
  takeWhile(belongs) {
    const taken = [];
    while (this.more && belongs(this.peek())) taken.push(this.take());
    return taken;
  }
}

/** @param {Lines} lines */
const startsTable = (lines) =>
  lines.peek().includes("|") && lines.peek(1).includes("|") && DIVIDER.test(lines.peek(1));

/** @param {Lines} lines */
function table(lines) {
  /** @param {string} line @param {"th" | "td"} tag */
  const row = (line, tag) => {
    const cells = line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
    return h(
      "tr",
      {},
      cells.map((cell) => h(tag, {}, inline(cell.trim()))),
    );
  };
  const head = row(lines.take(), "th");
  lines.take();
  const body = lines.takeWhile((line) => line.includes("|")).map((line) => row(line, "td"));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/** @param {Lines} lines @param {number} depth */
function list(lines, depth) {
  const start = ITEM.exec(lines.peek())?.[2];
  const items = [];
  for (let found; (found = ITEM.exec(lines.peek())) && !found[2] === !start; ) {
    const margin = " ".repeat(found[1].length + 2);
    const width = found[0].length;
    const first = lines.take().slice(width);
    const rest = lines.takeWhile((line) => !line.trim() || line.startsWith(margin));
    const unindented = rest.map((line) => line.slice(Math.min(width, Math.max(0, line.search(/\S/)))));
    items.push(h("li", {}, blocks([first, ...unindented], depth + 1)));
  }
  return h(start ? "ol" : "ul", { start }, items);
}

/** @param {Lines} lines @param {number} depth @returns {HTMLElement} */
function block(lines, depth) {
  const fence = FENCE.exec(lines.peek())?.[1];
  if (fence) {
    lines.take();
    const code = lines.takeWhile((line) => !line.trimStart().startsWith(fence));
    lines.take();
    return h("pre", {}, h("code", {}, code.join("\n")));
  }
  if (HEADING.test(lines.peek())) {
    const [, level, text] = HEADING.exec(lines.take()) ?? [];
    return h(level.length < 3 ? "h3" : "h4", {}, inline(text));
  }
  if (RULE.test(lines.peek())) {
    lines.take();
    return h("hr");
  }
  if (depth < MAX_DEPTH && QUOTE.test(lines.peek())) {
    const quoted = lines.takeWhile((line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
    return h("blockquote", {}, blocks(quoted, depth + 1));
  }
  if (depth < MAX_DEPTH && ITEM.test(lines.peek())) return list(lines, depth);
  if (startsTable(lines)) return table(lines);
  const opens = [FENCE, HEADING, RULE, QUOTE, ITEM];
  const first = lines.take();
  const rest = lines.takeWhile(
    (line) => line.trim() && !opens.some((one) => one.test(line)) && !startsTable(lines),
  );
  return h("p", {}, inline([first, ...rest].join("\n")));
}

/** @param {string[]} text @param {number} depth */
function blocks(text, depth) {
  const lines = new Lines(text);
  const made = [];
  while (lines.more) {
    if (lines.peek().trim()) made.push(block(lines, depth));
    else lines.take();
  }
  return made;
}

/** @param {string} text */
export const markdown = (text) => h("div", "markdown", blocks(text.split(/\r?\n/), 0));
