// The list of the run's dev questions.

import { $, element, fill } from "./dom.js";
import { counted, percent } from "./format.js";

const PAGE = 50;
const PREVIEW = 150;

const isRight = (row) => row.prediction === row.answer_idx;

/** One spelling, whatever the case, the accents, and the kind of apostrophe, quote or dash. */
function folded(text) {
  return text
    .replace(/[‘’ʼ`´′]/g, "'")
    .replace(/[“”″]/g, '"')
    .replace(/[\p{Dash}]/gu, "-")
    .normalize("NFKD")
    .replace(/\p{Mark}/gu, "")
    .toLowerCase();
}

/** Exam questions begin alike and end with what they ask. */
function preview(question) {
  const letters = [...question];
  if (letters.length <= PREVIEW) return question;
  const ending = letters.slice(-PREVIEW).join("");
  return `…${ending.replace(/^\S{0,20}/, "")}`;
}

export class DevList {
  #limit = PAGE;
  #scrollTop = 0;
  #picked = null;

  /** `onPick` gets a question's number, which counts from 1. */
  constructor(questions, onPick) {
    this.onPick = onPick;
    this.rows = questions.map((row, index) => {
      const searched = folded([row.question, ...Object.values(row.options)].join("\n"));
      return { ...row, number: index + 1, searched };
    });
    $("#search").oninput = $("#filter").onchange = () => this.restore({ ...this.save(), limit: PAGE, scrollTop: 0 });
    $("#dev-more").onclick = () => {
      this.#limit += PAGE;
      this.#show();
      $("#dev-list ul").children[this.#limit - PAGE].firstChild.focus();
    };
    this.#show();
  }

  save() {
    // A hidden list has no scroll position to read, so the last one is kept.
    if (!$("#dev").hidden) this.#scrollTop = $("#dev-list").scrollTop;
    const position = { limit: this.#limit, scrollTop: this.#scrollTop, picked: this.#picked };
    return { search: $("#search").value, filter: $("#filter").value, ...position };
  }

  restore({ search, filter, limit, scrollTop, picked }) {
    // Setting the same value would move the caret, or end the composition of a character.
    if ($("#search").value !== search) $("#search").value = search;
    $("#filter").value = filter;
    [this.#limit, this.#picked] = [limit, picked];
    this.#show();
    this.#scrollTop = $("#dev-list").scrollTop = scrollTop;
  }

  focusPicked() {
    $("#dev-list [aria-current]")?.focus({ preventScroll: true });
  }

  #show() {
    const [search, filter] = [folded($("#search").value).trim(), $("#filter").value];
    const words = search.split(/\s+/);
    const isNumbered = (row) => row.number === Number(search.replace(/^#/, ""));
    const found = this.rows
      .filter((row) => filter === "all" || isRight(row) === (filter === "right"))
      .filter((row) => isNumbered(row) || words.every((word) => row.searched.includes(word)))
      .sort((a, b) => isNumbered(b) - isNumbered(a) || (filter === "wrong" ? b.probability - a.probability : 0));
    const order = filter === "wrong" && found.length > 1 ? ", the most confident mistake first" : "";
    $("#dev-count").textContent = counted(found.length, "question") + order;
    fill(
      $("#dev-list ul"),
      found.slice(0, this.#limit).map((row) => this.#item(row)),
    );
    $("#dev-more").hidden = found.length <= this.#limit;
  }

  #item(row) {
    const chose = `chose ${row.prediction} (${percent(row.probability)})`;
    const verdict = isRight(row) ? `Right: ${chose}` : `Wrong: ${chose}, not ${row.answer_idx}`;
    const mark = element("span", { className: isRight(row) ? "right" : "wrong" }, `${row.number}. ${verdict}`);
    const onclick = () => {
      this.#picked = row.number;
      this.onPick(row.number);
    };
    const properties = { onclick, ariaCurrent: row.number === this.#picked || null };
    return element("li", {}, element("button", properties, mark, element("span", {}, preview(row.question))));
  }
}
