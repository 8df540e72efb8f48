// Finds a place for each edge's label where it covers no node and no other label. Sizes are in pixels of the screen.

import { cheapest, countCrossed, distance, gap, isInside, pointsAlong, shifted } from "./geometry.js";
import { CELL, OccupancyGrid } from "./occupancy.js";
import { wrap } from "./text.js";

const STYLES = [150, 84].map((maxWidth) => ({ fontSize: 11, maxWidth, padding: { x: 4, y: 2 } }));
const MAX_LABELS = 60;
const NODE_MARGIN = 7;
const LABEL_MARGIN = 3;
/** About one other line. With more under it, a reader could not tell whose label it is. */
const MAX_OCCUPANCY = 20;
const ON_THE_LINE = [{ x: 0, y: 0 }];
const BESIDE_THE_LINE = [20, 40, 65, 95, 130, 180].flatMap((radius) =>
  Array.from({ length: 12 }, (_, hour) => (hour * Math.PI) / 6).map((angle) => ({
    x: radius * Math.sin(angle),
    y: radius * Math.cos(angle),
  })),
);

/** Boxes that a label could take at these offsets from its line. The line's middle and few rows cost least. */
function spotsOf(blocks, points, offsets, anchorCount) {
  const stride = Math.ceil(points.length / anchorCount);
  const spots = [];
  for (let i = stride >> 1; i < points.length; i += stride) {
    for (const block of blocks) {
      const cost = 8 * Math.abs(i / points.length - 0.5) + 2 * block.lines.length;
      const { width, height } = block;
      for (const offset of offsets) {
        spots.push({
          ...shifted(points[i], offset.x, offset.y),
          width,
          height,
          block,
          anchor: points[i],
          offset,
          cost,
        });
      }
    }
  }
  return spots;
}

/**
 * The labels that fit in `view`, each with its `edge`, its `block` of text, and its `offset` from the `anchor` on the
 * edge's curve. Earlier edges choose first. Where its line has no room, an edge that `needsLabel` gets one beside it.
 * Failing that too, the label of an edge that `isOnTop` covers a node.
 */
export function placeLabels(edges, nodes, view) {
  const grid = new OccupancyGrid();
  const lines = edges.map((edge) => pointsAlong(edge.curve, CELL, view));
  // A highlighted line counts so much that no label covers it by choice.
  const weight = (edge) => (edge.isHighlighted ? MAX_OCCUPANCY : 1);
  edges.forEach((edge, i) => grid.add(lines[i], weight(edge)));
  const nodesInView = nodes.filter((node) => gap(node, view) < NODE_MARGIN);
  const labels = [];
  const isReadable = (spot) => isInside(spot, view) && labels.every((label) => gap(spot, label) >= LABEL_MARGIN);
  const isFree = (spot) => isReadable(spot) && nodesInView.every((node) => gap(spot, node) >= NODE_MARGIN);
  const costOf = (spot) => spot.cost + grid.under(spot);
  const costBeside = (spot) =>
    costOf(spot) + distance(spot, spot.anchor) / 4 + 60 * countCrossed(spot, spot.anchor, [...nodesInView, ...labels]);

  edges.forEach((edge, i) => {
    if (!edge.mayHaveLabel || !lines[i].length || labels.length === MAX_LABELS) return;
    const blocks = STYLES.map((style) => wrap(edge.name, style, edge.figure));
    grid.add(lines[i], -weight(edge));
    const onTheLine = spotsOf(blocks, lines[i], ON_THE_LINE, 30);
    let best = cheapest(onTheLine.filter(isFree), costOf);
    if (edge.needsLabel) best ??= cheapest(spotsOf(blocks, lines[i], BESIDE_THE_LINE, 7).filter(isFree), costBeside);
    if (edge.isOnTop) best ??= cheapest(onTheLine.filter(isReadable), costOf);
    if (best && (edge.needsLabel || grid.under(best) <= MAX_OCCUPANCY)) labels.push({ ...best, edge });
    grid.add(lines[i], weight(edge));
  });
  return labels;
}
