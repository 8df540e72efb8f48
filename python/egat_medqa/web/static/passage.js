// A question's or an option's text, with its linked words marked and what the encoder did not read struck out.

import { element } from "./dom.js";

const LONGEST_ENDING = 200;

/** The server counts code points, not UTF-16 units. */
const lettersOf = (text) => [...text];

export const linkedWords = ({ text }, { start, end }) => lettersOf(text).slice(start, end).join("");

/** Entities that share a name share a mark. With `onLinks`, it is a button that passes on their links. */
function mark(links, content, onLinks) {
  const [{ start, negated }] = links;
  const title = links.map((link) => link.name).join("; ") + (negated ? " (negated)" : "");
  const made = element("mark", { title, className: negated ? "negated" : "" }, content);
  if (!onLinks) return made;
  // A real button would not wrap with the text.
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    made.click();
  };
  const onclick = () => onLinks(links);
  return Object.assign(made, { role: "button", tabIndex: 0, focusKey: `word ${start}`, onclick, onkeydown });
}

/** The letters from `from` up to `to`. */
export function marked({ text, links, cut }, onLinks = null, from = 0, to = Infinity) {
  const letters = lettersOf(text);
  const piece = (start, end) => {
    const split = Math.min(Math.max(cut, start), end);
    const [lost, read] = [letters.slice(start, split).join(""), letters.slice(split, end).join("")];
    return [lost && element("del", { title: "Cut to fit the encoder" }, lost), read];
  };
  const parts = [];
  let done = from;
  for (const { start, end } of links) {
    if (start < done || end > to) continue;
    const namesakes = links.filter((link) => link.start === start);
    parts.push(piece(done, start), mark(namesakes, piece(start, end), onLinks));
    done = end;
  }
  return [parts, piece(done, to)];
}

/** Where the last sentence begins, or the last words of a long one. It is never inside a link. */
export function startOfEnding({ text, links }) {
  const letters = lettersOf(text);
  const sentences = [...new Intl.Segmenter("en", { granularity: "sentence" }).segment(text)];
  const last = sentences.findLast(({ segment }) => /\p{Letter}/u.test(segment)) ?? sentences[0];
  let start = lettersOf(text.slice(0, last.index)).length;
  const earliest = letters.length - LONGEST_ENDING;
  if (start < earliest) start = letters.indexOf(" ", earliest) + 1 || earliest;
  return links.find((link) => link.start < start && start < link.end)?.start ?? start;
}
