// Bends each edge so that it avoids the nodes and the other edges, and has room for its label.

import { cheapest, connect, gap, pointAt, pointsAlong } from "./geometry.js";
import { CELL, OccupancyGrid } from "./occupancy.js";

const MAX_ROUTED = 60;
const BENDS = [0, 12, 24, 36, 50, 65, 80, 100, 125, 150, 180].flatMap((bend) => (bend ? [-bend, bend] : [0]));
const LABEL = { width: 100, height: 26 };
const TWIN_BEND = 28;

/** Among many edges nothing can be avoided, so only those between the same two nodes are kept apart. */
function fanOut(edges) {
  const counts = new Map();
  return edges.map(({ head, tail }) => {
    const pair = [head, tail].sort().join();
    const earlier = counts.get(pair) ?? 0;
    counts.set(pair, earlier + 1);
    return TWIN_BEND * Math.ceil(earlier / 2) * (earlier % 2 ? 1 : -1) * (head < tail ? 1 : -1);
  });
}

/** Each edge's bend by its id. `boxes` holds the nodes' boxes by their ids. An edge gives way to earlier ones only. */
export function route(edges, boxes, view) {
  const grid = new OccupancyGrid();
  const nodes = [...boxes.values()];
  const bendOf = ({ head, tail }) => {
    const [from, to] = [boxes.get(head), boxes.get(tail)];
    const others = nodes.filter((node) => node !== from && node !== to);
    const best = cheapest(BENDS, (bend) => {
      const curve = connect(from, to, bend);
      const points = pointsAlong(curve, 2 * CELL);
      const underNodes = points.filter((point) => others.some((node) => gap(node, point) < 7)).length;
      const outOfView = points.filter((point) => gap(view, point) > -LABEL.height / 2).length;
      // Edges that share a node cannot help being close there.
      const besideEdges = points.slice(4, -4).filter((point) => grid.under({ ...point, width: 16, height: 16 })).length;
      const hasRoom = [0.5, 0.3, 0.7].some((t) =>
        nodes.every((node) => gap(node, { ...pointAt(curve, t), ...LABEL }) > 6),
      );
      return 40 * underNodes + 4 * outOfView + 3 * besideEdges + (hasRoom ? 0 : 60) + Math.abs(bend) / 3;
    });
    grid.add(pointsAlong(connect(from, to, best), CELL));
    return best;
  };
  const bends = edges.length > MAX_ROUTED ? fanOut(edges) : edges.map(bendOf);
  return new Map(edges.map((edge, i) => [edge.id, bends[i]]));
}
