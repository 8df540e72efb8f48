// The lists under the drawing: paths, edges, and the selected edge or entity.

import { $, counted, element, muted, number, relation } from "./dom.js";

const KINDS = {
  question: "Linked in the question.",
  answer: "Linked in this option.",
  other: "Reached through the knowledge graph.",
  context: "Stands for the text of the question and this option, and is joined to every linked entity.",
};

const figure = (weight, digits = 2) => number(Number.isNaN(weight) ? "" : weight.toFixed(digits));
const row = (weight, ...content) => element("li", {}, weight, element("span", {}, ...content));

/** An edge in the direction of its message. */
function statement(subgraph, edge, inverse, select) {
  const [from, to] = (inverse ? [edge.tail, edge.head] : [edge.head, edge.tail]).map((id) => subgraph.name(id));
  return [from, relation(edge.relation, inverse, () => select(edge.id, inverse)), to];
}

function edgeRows(subgraph, edges, select) {
  const weighed = edges.map((edge) => [subgraph.weight(edge), edge]).sort((a, b) => b[0] - a[0]);
  return weighed.map(([weight, edge]) => row(figure(weight), statement(subgraph, edge, edge.inverse_leads, select)));
}

export function showPaths(subgraph, hasAttention, select) {
  const { paths, edges } = subgraph.option;
  const ranking = hasAttention
    ? "Product of the edges' mean attention."
    : "Ranked by the graph's shape, not by the model.";
  $("#paths-about").textContent = paths.length ? ranking : "No path leads from the question's entities to this option.";
  $("#paths").replaceChildren(
    ...paths.slice(0, subgraph.pathsShown).map(({ strength, names, steps }) => {
      const button = (step) => relation(step.relation, step.inverse, () => select(step.edge, step.inverse));
      return row(
        figure(strength, 3),
        names[0],
        steps.flatMap((step, i) => [button(step), names[i + 1]]),
      );
    }),
  );
  const fill = () => $("#every ol").replaceChildren(...($("#every").open ? edgeRows(subgraph, edges, select) : []));
  $("#every").ontoggle = fill;
  fill();
}

function heading(title, action, onclick) {
  const button = action && element("button", { className: "remove", onclick }, action);
  return element("div", { className: "row" }, element("h2", {}, title), button);
}

function nodePanel(subgraph, node, { select, remove, expand }) {
  const hidden = subgraph.hiddenEdges(node.id).length;
  const edges = subgraph.option.edges.filter((edge) => edge.head === node.id || edge.tail === node.id);
  return [
    heading(node.name, node.kind !== "context" && "Remove entity", () => remove(node.id)),
    muted(`${KINDS[node.kind]} It has ${counted(edges.length, "edge")} here.`),
    hidden && element("button", { onclick: () => expand(node.id) }, `Draw more of its edges (${hidden} hidden)`),
    element("ol", { className: "list" }, edgeRows(subgraph, edges, select)),
  ];
}

/** The edges that the selected one attends to under the chosen layer and head, the strongest first. */
export function attendedTo(subgraph, { neighbours }) {
  return (neighbours ?? [])
    .map((neighbour) => ({ ...neighbour, weight: subgraph.seen(neighbour.weights) }))
    .filter(({ weight }) => !Number.isNaN(weight))
    .sort((a, b) => b.weight - a.weight);
}

function lineGraph(subgraph, selection, select) {
  if (!selection.neighbours) return [muted("Reading the line graph…")];
  const attended = attendedTo(subgraph, selection);
  if (!attended.length) return [muted("The last layer does not update edges, so it has no line-graph attention.")];
  const rows = attended.map(({ edge, inverse, lifted, weight }) => {
    const itself = inverse === selection.inverse ? "Itself" : "Itself, in the other direction";
    if (edge === selection.id && !lifted) return row(figure(weight), itself);
    const told = statement(subgraph, subgraph.edges.get(edge), inverse, select);
    return row(figure(weight), lifted && "The lifted node of: ", told);
  });
  return [
    muted("In the line graph it attended to these edges, drawn in amber:"),
    element("ol", { className: "list", id: "neighbours" }, rows),
  ];
}

function edgePanel(subgraph, edge, selection, { select, remove }) {
  const [head, tail] = [subgraph.name(edge.head), subgraph.name(edge.tail)];
  const title = heading(`${head} → ${edge.relation} → ${tail}`, "Remove edge", () => remove(edge.id));
  if (!edge.forward) return [title, muted("Attention is shown for EGAT runs only.")];
  const direction = (inverse) =>
    element(
      "button",
      { onclick: () => select(edge.id, inverse), ariaPressed: inverse === selection.inverse },
      figure(subgraph.weight(edge, inverse)),
      element("span", {}, inverse ? `of the attention of ${head}` : `of the attention of ${tail}`),
    );
  const directions = [edge.inverse_leads, !edge.inverse_leads].map(direction);
  return [title, element("div", { className: "directions" }, directions), ...lineGraph(subgraph, selection, select)];
}

export function showSelection(subgraph, selection, actions) {
  const [node, edge] = [subgraph.nodes.get(selection?.id), subgraph.edges.get(selection?.id)];
  const hint = [
    heading("Look closer"),
    muted(
      "An arrow shows which way a relation reads. With EGAT, width and number show the attention that an edge gets at its end nearer to the option.",
    ),
    muted(
      "Click an edge to see which edges it attended to, or an entity to draw more of its edges. Remove either to see the answer change.",
    ),
  ];
  const parts = node ? nodePanel(subgraph, node, actions) : edge ? edgePanel(subgraph, edge, selection, actions) : hint;
  $("#inspector").replaceChildren(...parts.filter(Boolean));
}
