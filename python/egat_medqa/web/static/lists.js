// Paths and edges as lists, in which each entity and relation is a button that selects it.

import { $, element, fill, number } from "./dom.js";
import { weightText } from "./format.js";

export const row = (figure, ...content) => element("li", {}, number(figure), element("span", {}, content));

export function entityButton({ id, name, negated }, select) {
  const properties = { className: "entity", onclick: () => select(id), focusKey: id };
  return element("button", properties, name, negated && " (negated)");
}

/** The entities and relations along some steps, each {edge, inverse}. An arrow shows how its relation reads. */
export function walk(subgraph, steps, select) {
  const entity = (id) => entityButton(subgraph.nodes.get(id), select);
  const relation = ({ edge, inverse }) => {
    const weight = steps.length > 1 ? weightText(subgraph.weight(edge, inverse)) : "";
    const text = `${edge.relation} ${weight}`.trim();
    const properties = { className: "relation", onclick: () => select(edge.id, inverse), focusKey: edge.id };
    return element("button", properties, inverse ? `← ${text}` : `${text} →`);
  };
  const [{ edge: first, inverse }] = steps;
  const onwards = (step) => [" ", relation(step), " ", entity(step.inverse ? step.edge.head : step.edge.tail)];
  return [entity(inverse ? first.tail : first.head), steps.map(onwards)];
}

/** A row for each weight that the drawing has on these edges, the strongest first. */
export function edgeRows(subgraph, edges, select) {
  const directions = subgraph.drawnDirections();
  return edges
    .flatMap((edge) => directions(edge).map((inverse) => ({ edge, inverse, weight: subgraph.weight(edge, inverse) })))
    .sort((a, b) => b.weight - a.weight)
    .map((step) => row(weightText(step.weight), walk(subgraph, [step], select)));
}

function aboutPaths(subgraph) {
  const { option, layerAndHead } = subgraph;
  if (!option.paths.length) return "No path leads from the question's entities to this option.";
  if (!option.edges[0].forward) return "Ranked by the graph's shape, not by the model.";
  const strength =
    layerAndHead.layer === null && layerAndHead.head === null
      ? "A path's strength is the product of its edges' weights."
      : "The strongest on average, each with the product of its weights in the chosen layer and head.";
  const isTwoWay = option.edges.map(subgraph.drawnDirections()).some((directions) => directions.length > 1);
  return isTwoWay ? `${strength} An edge that paths take both ways has two: along its arrow / against it.` : strength;
}

export function showPaths(subgraph, select) {
  $("#paths-about").textContent = aboutPaths(subgraph);
  const pathRow = ({ strength, steps }, i) => row(weightText(strength) || `${i + 1}.`, walk(subgraph, steps, select));
  fill($("#paths"), subgraph.paths().map(pathRow));
  // A subgraph may have thousands of edges, so they are listed only on request.
  const listEdges = () => fill($("#every ol"), $("#every").open && edgeRows(subgraph, subgraph.option.edges, select));
  $("#every").ontoggle = listEdges;
  listEdges();
}
