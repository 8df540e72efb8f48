// The question with its linked words, and the ranked options.

import { $, element, number, percent } from "./dom.js";

let clicks = 0;

/** The text, with linked words marked and the part that the encoder did not read struck out. */
function marked({ text, links, cut }, onLink) {
  const letters = [...text]; // The server counts code points, not UTF-16 units.
  const piece = (from, to) => {
    const split = Math.min(Math.max(cut, from), to);
    const lost = letters.slice(from, split).join("");
    return [lost && element("del", { title: "Cut to fit the encoder" }, lost), letters.slice(split, to).join("")];
  };
  const parts = [];
  let done = 0;
  for (const link of links) {
    if (link.start < done) continue;
    // Entities that share a name share a mark, and each click goes to the next of them.
    const same = links.filter((other) => other.start === link.start);
    const onclick = onLink && (() => onLink(same[clicks++ % same.length].id));
    const properties = { title: same.map((other) => other.name).join("; "), onclick };
    parts.push(...piece(done, link.start), element("mark", properties, piece(link.start, link.end)));
    done = link.end;
  }
  return element("span", {}, parts, piece(done, letters.length));
}

function remarks(answer, option) {
  const change = 100 * (option.probability - option.probability_before);
  const signed = `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(2)}`;
  const mistaken = answer.answer !== null && answer.answer !== answer.prediction;
  const paths = option.paths.length ? "" : "No path from the question";
  return [
    [option.label === answer.prediction && "The model's choice", mistaken ? "wrong" : "right"],
    [option.label === answer.answer && "✓ Right answer", "right"],
    [Object.keys(answer.removed).length && `Was ${percent(option.probability_before)} (${signed} points)`, "change"],
    [option.nodes.length && (option.links.length ? paths : "No linked entity"), ""],
  ].map(([text, className]) => text && element("span", { className }, text));
}

function optionItem(answer, option, isShown, onclick) {
  const bar = element("span", { className: "bar" });
  bar.style.setProperty("--share", percent(option.probability));
  const parts = [element("b", {}, option.label), marked(option), number(percent(option.probability)), bar];
  const small = element("small", {}, remarks(answer, option));
  return element("li", {}, element("button", { onclick, ariaPressed: isShown }, parts, small));
}

export function showAnswer(answer, shownLabel, { onOption, onLink, onRestore }) {
  $("#asked").replaceChildren(marked(answer.question, onLink));
  $("#notes").replaceChildren(...answer.notes.map((note) => element("li", {}, note)));
  const ranked = [...answer.options].sort((a, b) => b.probability - a.probability);
  $("#options").replaceChildren(
    ...ranked.map((option) => optionItem(answer, option, option.label === shownLabel, () => onOption(option.label))),
  );
  const removed = Object.entries(answer.removed);
  $("#removed").hidden = !removed.length;
  $("#removed ul").replaceChildren(
    ...removed.map(([id, description]) =>
      element("li", {}, description, element("button", { onclick: () => onRestore(id) }, "Put back")),
    ),
  );
}
