// The question, the ranked options, and what was removed.

import { $, element, fill, number } from "./dom.js";
import { changeText, percent } from "./format.js";
import { marked, startOfEnding } from "./passage.js";

export const ranked = (answer) => answer.options.toSorted((a, b) => b.probability - a.probability);

/** A long question scrolls, but its ending, which says what is asked, stays in view. */
export function showQuestion(question, onLinks) {
  const split = startOfEnding(question);
  fill($("#asked-start"), marked(question, onLinks, 0, split)).scrollTop = 0;
  fill($("#asked-end"), marked(question, onLinks, split));
}

function remarks(answer, option) {
  const isMistaken = answer.answer !== null && answer.answer !== answer.prediction;
  const paths = option.paths.length ? "" : "No path from the question";
  return [
    [option.label === answer.prediction && "The model's choice", isMistaken ? "wrong" : "right"],
    [option.label === answer.answer && "✓ Right answer", "right"],
    [Object.keys(answer.removed).length && `Was ${percent(option.probability_before)} (${changeText(option)})`, ""],
    [option.nodes.length && (option.links.length ? paths : "No linked entity"), ""],
  ].map(([text, className]) => text && element("span", { className }, text));
}

function optionItem(answer, option, isShown, onclick) {
  const bar = element("span", { className: "bar" });
  bar.style.setProperty("--share", percent(option.probability));
  const button = element(
    "button",
    { onclick, ariaPressed: isShown, focusKey: `option ${option.label}` },
    element("b", {}, option.label),
    element("span", {}, marked(option)),
    number(percent(option.probability)),
    bar,
    element("small", {}, remarks(answer, option)),
  );
  return element("li", {}, button);
}

export function showAnswer(answer, shownLabel, actions) {
  const note = (text) => element("li", {}, text);
  fill($("#notes"), answer.notes.map(note));
  const item = (one) => optionItem(answer, one, one.label === shownLabel, () => actions.showOption(one.label));
  fill($("#options"), ranked(answer).map(item));
  const removed = Object.entries(answer.removed).map(([id, description]) => {
    const button = element("button", { onclick: () => actions.putBack(id), focusKey: "put back" }, "Put back");
    return element("li", {}, description, button);
  });
  fill($("#removed ul"), removed);
  $("#removed").hidden = !removed.length;
}
