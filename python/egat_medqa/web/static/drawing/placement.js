import { bounds, connect, gap, pointAt, pointsAlong } from "./geometry.js";
import { arrange, freePlace } from "./layout.js";
import { CELL, OccupancyGrid } from "./occupancy.js";
import { route } from "./routes.js";

const MARGIN = 8;

function withMargin(box) {
  return { ...box, width: box.width + 2 * MARGIN, height: box.height + 2 * MARGIN };
}

/** Where the nodes lie and how the edges bend. A node keeps its place while others come and go. */
export class Placement {
  /** The drawn nodes' boxes, by id. */
  boxes = new Map();
  /** The drawn edges' bends, by id. */
  bends = new Map();
  /** The centres of all nodes that were ever drawn, by id. */
  #centres;
  /** The part of the layout that was on screen at first. Edges try to stay inside it. */
  #frame;

  /** Lays the nodes out for the camera's screen, and points the camera at them. */
  constructor(nodes, edges, camera, isNarrow) {
    const size = { width: camera.width - 2 * MARGIN, height: camera.height - 2 * MARGIN };
    this.#centres = arrange(nodes, edges, size, isNarrow);
    camera.fit(withMargin(bounds(nodes.map((node) => this.#boxOf(node)))));
    this.#frame = camera.layoutView;
    this.boxes = new Map(nodes.map((node) => [node.id, this.#boxOf(node)]));
  }

  /** A node that was drawn earlier returns to its place, unless another has taken it. New ones prefer `view`. */
  update(nodes, edges, view) {
    const staying = nodes.filter((node) => this.boxes.has(node.id));
    const coming = nodes.filter((node) => !this.boxes.has(node.id));
    this.boxes = new Map(staying.map((node) => [node.id, this.#boxOf(node)]));
    const hasPlace = (node) =>
      this.#centres.has(node.id) && [...this.boxes.values()].every((other) => gap(other, this.#boxOf(node)) >= 0);
    for (const node of coming.sort((a, b) => hasPlace(b) - hasPlace(a))) {
      if (!hasPlace(node)) this.#centres.set(node.id, this.#freePlace(node, edges, view));
      this.boxes.set(node.id, this.#boxOf(node));
    }
    this.bends = route(edges, this.boxes, this.#frame);
  }

  move(id, x, y) {
    const box = this.boxes.get(id);
    this.#centres.set(id, { x: box.x + x, y: box.y + y });
    Object.assign(box, this.#centres.get(id));
  }

  /** The box around the first frame, the nodes and the edges. */
  extent(edges) {
    const bulges = edges.flatMap((edge) => [0.3, 0.5, 0.7].map((t) => pointAt(this.#curveOf(edge), t)));
    return bounds([this.#frame, withMargin(bounds([...this.boxes.values(), ...bulges]))]);
  }

  #freePlace({ id, width, height }, edges, view) {
    const grid = new OccupancyGrid();
    const neighbours = [];
    for (const edge of edges) {
      const [from, to] = [this.boxes.get(edge.head), this.boxes.get(edge.tail)];
      if (from && to) grid.add(pointsAlong(this.#curveOf(edge), CELL));
      else if ((from || to) && [edge.head, edge.tail].includes(id)) neighbours.push(from ?? to);
    }
    return freePlace({ width, height }, [...this.boxes.values()], neighbours, view, grid);
  }

  #boxOf({ id, width, height }) {
    return { ...this.#centres.get(id), width, height };
  }

  #curveOf({ id, head, tail }) {
    return connect(this.boxes.get(head), this.boxes.get(tail), this.bends.get(id) ?? 0);
  }
}
