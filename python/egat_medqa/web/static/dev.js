// The list of the run's dev questions.

import { $, counted, element, percent } from "./dom.js";

const PAGE = 50;
const PREVIEW = 150;

const isRight = (row) => row.prediction === row.answer_idx;

function item(row, onclick) {
  // Exam questions begin alike and end with what they ask.
  const letters = [...row.question];
  const preview =
    letters.length > PREVIEW
      ? `…${letters
          .slice(-PREVIEW)
          .join("")
          .replace(/^\S{0,20}/, "")}`
      : row.question;
  const chose = `chose ${row.prediction} with ${percent(row.probability)}`;
  const verdict = isRight(row) ? `Right: ${chose}` : `Wrong: ${chose}, the answer is ${row.answer_idx}`;
  const mark = element("span", { className: isRight(row) ? "right" : "wrong" }, `${row.index + 1}. ${verdict}`);
  return element("li", {}, element("button", { onclick }, mark, element("span", {}, preview)));
}

export function setUpDev(dev, onPick) {
  const rows = dev.map((row, index) => {
    const searched = [row.question, ...Object.values(row.options)].join("\n").toLowerCase();
    return { ...row, index, searched };
  });
  function show(limit) {
    const words = $("#search").value.toLowerCase().split(/\s+/);
    const filter = $("#filter").value;
    const found = rows.filter(
      (row) =>
        (filter === "all" || isRight(row) === (filter === "right")) && words.every((w) => row.searched.includes(w)),
    );
    if (filter === "wrong") found.sort((a, b) => b.probability - a.probability);
    const order = filter === "wrong" ? ", the most confident mistake first" : "";
    $("#dev-count").textContent = counted(found.length, "question") + order;
    $("#dev-list").replaceChildren(...found.slice(0, limit).map((row) => item(row, () => onPick(row.index))));
    $("#dev-more").hidden = found.length <= limit;
    $("#dev-more").onclick = () => show(limit + PAGE);
  }
  $("#search").oninput = $("#filter").onchange = () => show(PAGE);
  show(PAGE);
}
