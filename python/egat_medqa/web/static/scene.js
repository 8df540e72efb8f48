// Says what the drawing shows of a subgraph, and how.

import { weightText } from "./format.js";

/** The arguments of `Drawing.draw`. `attendedIds` holds the ids of the edges that the selected one attended to. */
export function sceneOf(subgraph, selectedId, attendedIds) {
  const { nodes, edges } = subgraph.visible(attendedIds);
  const directions = subgraph.drawnDirections();
  const drawnNode = ({ id, name, kind, negated }) => {
    const classes = [kind, negated && "negated", id === selectedId && "selected"];
    return { id, name, kind, classes, remark: negated ? "(negated)" : "", title: name };
  };
  const drawnEdge = (edge) => {
    const { id, head, relation, tail } = edge;
    const weights = directions(edge).map((inverse) => subgraph.weight(edge, inverse));
    const weight = Math.max(...weights) || 0;
    // The classes of emphasis, the weakest first.
    const emphasis = {
      near: [head, tail].includes(selectedId),
      attended: attendedIds.includes(id),
      selected: id === selectedId,
    };
    const level = Object.values(emphasis).lastIndexOf(true);
    return {
      id,
      head,
      tail,
      name: relation,
      figure: edge.forward ? weights.map(weightText).join(" / ") : "",
      title: `${subgraph.nodes.get(head).name} → ${relation} → ${subgraph.nodes.get(tail).name}`,
      classes: [Object.keys(emphasis)[level], head === "context" && "context"],
      thickness: edge.forward ? 1.2 + 7 * weight : 2,
      rank: level + weight,
      isHighlighted: emphasis.attended || emphasis.selected,
      isOnTop: emphasis.selected,
    };
  };
  return [nodes.map(drawnNode), edges.map(drawnEdge)];
}
