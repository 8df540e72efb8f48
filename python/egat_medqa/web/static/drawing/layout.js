// Places the question's entities, the others and the option's in three lanes: columns, or on a narrow screen rows.

import { cheapest, countCrossed, distance, gap, isInside, shifted } from "./geometry.js";

const LANES = { question: 0, context: 1, other: 1, answer: 2 };
const COLUMNS = { along: "x", length: "width", across: "y", breadth: "height", space: 16, lineSpace: 44, perLine: 14 };
const ROWS = { along: "y", length: "height", across: "x", breadth: "width", space: 8, lineSpace: 52, perLine: 3 };
const MIN_LANE_SPACE = 120;
const MAX_SPACE = 90;
const EDGE_LENGTH = 220;
const SEARCH_STEP = 20;

const sum = (values) => values.reduce((total, value) => total + value, 0);

function neighboursById(nodes, edges) {
  const neighbours = new Map(nodes.map((node) => [node.id, []]));
  for (const { head, tail } of edges) {
    neighbours.get(head).push(tail);
    neighbours.get(tail).push(head);
  }
  return neighbours;
}

/** Sorts each lane by where its nodes' neighbours lie in the other lanes, which keeps crossings few. */
function untangle(lanes, neighbours) {
  const places = new Map();
  for (const lane of [...lanes, ...lanes.toReversed(), ...lanes]) {
    for (const { id } of lane) places.delete(id);
    const pull = ({ id }) => {
      const known = neighbours.get(id).filter((other) => places.has(other));
      return sum(known.map((other) => places.get(other))) / (known.length || 1);
    };
    const pulls = new Map(lane.map((node) => [node, pull(node)]));
    lane.sort((a, b) => pulls.get(a) - pulls.get(b));
    lane.forEach(({ id }, i) => places.set(id, (i + 0.5) / lane.length - 0.5));
  }
}

/** A lane with more than `perLine` nodes wraps into several lines. */
function linesOf(lane, perLine) {
  const count = Math.ceil(lane.length / perLine);
  return Array.from({ length: count }, (_, line) => lane.filter((_, i) => i % count === line));
}

/** Each node's centre by its id. The nodes, which have a width and a height, spread to fill `size` if they fit it. */
export function arrange(nodes, edges, size, isNarrow) {
  const { along, length, across, breadth, space, lineSpace, perLine } = isNarrow ? ROWS : COLUMNS;
  const lanes = [0, 1, 2].map((i) => nodes.filter((node) => LANES[node.kind] === i)).filter((lane) => lane.length);
  untangle(lanes, neighboursById(nodes, edges));

  // Long lanes wrap so that the whole has about the shape of `size`.
  const longest = Math.max(perLine, Math.ceil(Math.sqrt(nodes.length * (isNarrow ? 0.5 : 2))));
  const wrapped = lanes.map((lane) => linesOf(lane, longest));
  const thickness = (line) => Math.max(...line.map((node) => node[length]));
  const taken = sum(wrapped.flat().map((line) => thickness(line) + lineSpace)) - lanes.length * lineSpace;
  const laneSpace = Math.max(MIN_LANE_SPACE, (size[length] - taken) / Math.max(lanes.length - 1, 2));

  const centres = new Map();
  let lineStart = 0;
  for (const lines of wrapped) {
    for (const line of lines) {
      const filled = sum(line.map((node) => node[breadth]));
      const apart = Math.max(space, Math.min((size[breadth] - filled) / line.length, MAX_SPACE));
      let start = -(filled + apart * (line.length - 1)) / 2;
      for (const node of line) {
        centres.set(node.id, { [along]: lineStart + thickness(line) / 2, [across]: start + node[breadth] / 2 });
        start += node[breadth] + apart;
      }
      lineStart += thickness(line) + lineSpace;
    }
    lineStart += laneSpace - lineSpace;
  }
  return centres;
}

/** A centre for one more node among the `placed`: in `view` if there is room, and off `grid`'s lines. */
export function freePlace(size, placed, neighbours, view, grid) {
  const near = neighbours[0] ?? view;
  const steps = Array.from({ length: 81 }, (_, i) => (i - 40) * SEARCH_STEP);
  const spots = steps.flatMap((x) => steps.map((y) => ({ ...size, ...shifted(near, x, y) })));
  for (const spot of spots) {
    const room = Math.min(...placed.map((other) => gap(spot, other)));
    const crowding = room < 12 ? 1e6 : 12 * grid.under(spot) + 6 * Math.max(0, 40 - room);
    const stretch = sum(neighbours.map((other) => Math.abs(distance(spot, other) - EDGE_LENGTH)));
    spot.cost = crowding + stretch / 2 + (isInside(spot, view) ? 0 : 1000);
  }
  // Following its edges is slower, so that is done for the better spots only.
  const blocked = (spot) => sum(neighbours.map((other) => countCrossed(spot, other, placed)));
  const better = spots.sort((a, b) => a.cost - b.cost).slice(0, 300);
  const { x, y } = cheapest(better, (spot) => spot.cost + 250 * blocked(spot));
  return { x, y };
}
