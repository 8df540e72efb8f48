// The panel on the selected entity or edge. With nothing selected it shows what the removals did, or how to begin.

import { ranked } from "./answer.js";
import { $, element, fill, muted, number } from "./dom.js";
import { changeText, counted, percent, percentsOfWhole, weightText } from "./format.js";
import { edgeRows, entityButton, row, walk } from "./lists.js";
import { linkedWords } from "./passage.js";

const UNLINKED = {
  other: "Reached through the knowledge graph.",
  context: "Stands for the text of the question and this option, and is joined to every linked entity.",
};

const list = (id, ...rows) => element("ol", { id, className: "list" }, rows);
const button = (text, onclick, className = "") => element("button", { onclick, className, focusKey: text }, text);
const heading = (title, action) => element("div", { className: "row" }, element("h2", {}, title), action);

function nodePanel({ answer, subgraph }, node, actions) {
  const edges = subgraph.edgesAt(node.id);
  const hidden = subgraph.hidden(edges).length;
  const passages = { "the question": answer.question, "this option": subgraph.option };
  const mentions = Object.entries(passages).flatMap(([place, passage]) => {
    const link = passage.links.find(({ id }) => id === node.id);
    return link ? [`“${linkedWords(passage, link)}” in ${place}`] : [];
  });
  const kind = UNLINKED[node.kind] ?? `Linked to ${mentions.join(" and ")}.`;
  const denial = node.negated ? " The question says that it is absent." : "";
  return [
    heading(node.name, node.kind !== "context" && button("Remove entity", () => actions.remove(node.id), "remove")),
    muted(`${kind}${denial} It has ${counted(edges.length, "edge")} here.`),
    hidden &&
      element("button", { onclick: actions.expand, focusKey: "expand" }, `Draw more of its edges (${hidden} hidden)`),
    list("incident", edgeRows(subgraph, edges, actions.select)),
  ];
}

function lineGraph({ subgraph, selection, attended }, actions) {
  if (selection.hasFailed) {
    const again = button("Try again", () => actions.select(selection.id, selection.inverse));
    return [muted("Its attention in the line graph could not be read."), again];
  }
  if (!selection.neighbours) return muted("Reading the line graph…");
  if (!attended) return muted("The last layer does not update edges, so it has no line-graph attention.");
  const { itself, others, rest } = attended;
  const through = ({ lifted }) => lifted > 0 && element("small", {}, ` (${percent(lifted)} to its lifted node)`);
  const own = (one) => (one.inverse === selection.inverse ? "Itself" : "Itself, in the other direction");
  const other = ({ id, inverse }) => walk(subgraph, [{ edge: subgraph.edges.get(id), inverse }], actions.select);
  const rows = [
    ...itself.map((one) => ({ ...one, className: "selected", content: [own(one), through(one)] })),
    ...others.map((one) => ({ ...one, className: "attended", content: [other(one), through(one)] })),
    ...(rest.count ? [{ ...rest, className: "rest", content: `${counted(rest.count, "weaker edge")} together` }] : []),
  ];
  const figures = percentsOfWhole(rows.map((one) => one.weight));
  const items = rows.map(({ className, content }, i) => Object.assign(row(figures[i], content), { className }));
  const amber = others.length ? " The other edges that are named here are drawn in amber." : "";
  return [muted(`Where its own attention went, in the line graph.${amber}`), list("neighbours", items)];
}

function edgePanel(state, edge, actions) {
  const { subgraph, selection } = state;
  const [head, tail] = [subgraph.nodes.get(edge.head), subgraph.nodes.get(edge.tail)];
  const statement = [entityButton(head, actions.select), ` → ${edge.relation} → `, entityButton(tail, actions.select)];
  const title = heading(
    statement,
    button("Remove edge", () => actions.remove(edge.id), "remove"),
  );
  if (!edge.forward) return [title, muted("Attention is shown for EGAT runs only.")];
  const direction = (inverse) =>
    element(
      "button",
      {
        onclick: () => actions.select(edge.id, inverse),
        ariaPressed: inverse === selection.inverse,
        focusKey: "direction",
      },
      number(weightText(subgraph.weight(edge, inverse))),
      element("span", {}, `of the attention of ${(inverse ? head : tail).name}`),
    );
  return [title, element("div", { className: "directions" }, [false, true].map(direction)), lineGraph(state, actions)];
}

function removalPanel({ answer }, actions) {
  const removed = Object.entries(answer.removed);
  const [id, description] = removed.at(-1);
  const more = removed.length > 1 ? ` and ${removed.length - 1} more` : "";
  // Undo appears where Remove was, and so must not take the second half of a double click.
  const undo = button("Undo", ({ detail }) => detail > 1 || actions.putBack(id));
  const change = (one) => element("small", {}, ` was ${percent(one.probability_before)} (${changeText(one)})`);
  const optionRow = (one) => row(percent(one.probability), `${one.label}. ${one.text}`, change(one));
  return [heading(`Without ${description}${more}`, undo), list("effects", ranked(answer).map(optionRow))];
}

function hintPanel({ hasAttention }) {
  const weights = " Its width and number show the attention that an edge gets on the way to the option.";
  const click = hasAttention
    ? "Click an edge to see which edges it attended to, or an entity"
    : "Click an edge, or an entity";
  return [
    heading("Look closer"),
    muted(`An arrow shows which way a relation reads.${hasAttention ? weights : ""}`),
    muted(`${click} to draw more of its edges. Remove either to see the answer change.`),
  ];
}

/** `state` holds the `answer`, the `subgraph`, the `selection`, what that `attended` to, and `hasAttention`. */
export function showInspector(state, actions) {
  const { answer, subgraph, selection } = state;
  const [node, edge] = [subgraph.nodes.get(selection?.id), subgraph.edges.get(selection?.id)];
  if (node) fill($("#inspector"), nodePanel(state, node, actions));
  else if (edge) fill($("#inspector"), edgePanel(state, edge, actions));
  else fill($("#inspector"), Object.keys(answer.removed).length ? removalPanel(state, actions) : hintPanel(state));
}
