// Draws nodes and edges in SVG. Drawing them again moves neither the view nor a node that is already there.

import { svgElement } from "../dom.js";
import { Camera } from "./camera.js";
import { watchGestures } from "./gestures.js";
import { bounds, connect, distance, gap, isInside, pointAt, pointsAlong } from "./geometry.js";
import { CELL, Ink } from "./ink.js";
import { placeLabels } from "./labels.js";
import { arrange, freePlace } from "./layout.js";
import { route } from "./routes.js";
import { edgeShape, labelShape, nodeShape } from "./shapes.js";
import { wrap } from "./text.js";

const NARROW_WIDTH = 560;
const MARGIN = 8;
const FEW_EDGES = 16;
const MANY_EDGES = 40;
const READABLE_ZOOM = 0.5;
const LABEL_DELAY = 120;

export class Drawing {
  #camera = new Camera();
  /** The part of the layout that was on screen when it was made. */
  #frame;
  #nodes = [];
  #edges = [];
  #labels = [];
  /** By id: the drawn nodes' boxes, the centres of all nodes that were drawn, the edges' bends and zoomed curves. */
  #boxes = new Map();
  #centres = new Map();
  #bends = new Map();
  #curves = new Map();
  #shapes = new Map();
  #labelLayer = svgElement("g", {});
  #content = svgElement("g", {});
  #labelTimer;

  constructor(svg, onSelect) {
    this.svg = svg;
    svg.append(this.#content);
    watchGestures(svg, {
      tap: onSelect,
      drag: (id, x, y) => this.#drag(id, x, y),
      drop: () => this.#showLabels(),
      zoom: (factor, point) => this.zoom(factor, point),
    });
    svg.onpointerover = ({ target }) => this.#markHovered(target.closest("[data-id]")?.dataset.id);
    svg.onpointerleave = () => this.#markHovered(null);
    new ResizeObserver(() => this.#resize()).observe(svg);
  }

  get isNarrow() {
    return this.svg.clientWidth < NARROW_WIDTH;
  }

  /** Until the reader moves something, the view follows what is drawn, and a finger scrolls the page. */
  get #isMoved() {
    return this.svg.classList.contains("moved");
  }

  /** The next `draw` lays everything out anew, and fits it into the view. */
  forget() {
    this.#centres.clear();
    this.svg.classList.remove("moved");
  }

  /**
   * Both lists hold {id, name, title, classes}. A node also has a `kind`. An edge has a `head`, a `tail`, a `thickness`,
   * the `figure` after its name, and a `rank`: higher ones lie above lower ones. One that `isHighlighted` always
   * has a label, and one that `isOnTop` lies above the nodes too.
   */
  draw(nodes, edges) {
    const style = { fontSize: 12.5, maxWidth: this.isNarrow ? 88 : 140, padding: { x: this.isNarrow ? 6 : 10, y: 7 } };
    this.#nodes = nodes.map((node) => ({ ...node, ...wrap(node.name, style, node.remark) }));
    this.#edges = edges;
    Object.assign(this.#camera, { width: this.svg.clientWidth, height: this.svg.clientHeight });
    if (this.#centres.size) this.#addNodes();
    else this.#arrange();
    this.#bends = route(edges, this.#boxes, this.#frame);
    if (!this.#isMoved) this.#camera.fit(bounds([this.#frame, this.#extent(edges)]));

    this.#shapes = new Map([
      ...this.#nodes.map((node) => [node.id, nodeShape(node)]),
      ...edges.map((edge) => [edge.id, edgeShape(edge)]),
    ]);
    const byRank = edges.toSorted((a, b) => a.rank - b.rank);
    const stacked = [...byRank.filter((edge) => !edge.isOnTop), ...nodes, ...byRank.filter((edge) => edge.isOnTop)];
    this.#content.replaceChildren(...stacked.map(({ id }) => this.#shapes.get(id).element), this.#labelLayer);
    this.svg.classList.toggle("crowded", edges.length > MANY_EDGES);
    this.#labels = [];
    this.#moveShapes();
    this.#showLabels();
  }

  zoom(factor, point) {
    this.#camera.zoomBy(factor, point);
    this.#moveShapes();
    this.#afterGesture();
  }

  /** Brings a node or an edge into the view, if none of it is there. */
  reveal(id) {
    const [camera, edge] = [this.#camera, this.#edges.find((edge) => edge.id === id)];
    const box = this.#boxes.get(edge?.tail ?? id);
    if (!box) return;
    if (edge ? pointsAlong(this.#curves.get(id), CELL, camera.view).length : gap(camera.zoomed(box), camera.view) < 0)
      return;
    camera.centreOn(box);
    this.#pan();
    this.#showLabels();
  }

  #arrange() {
    const size = { width: this.#camera.width - 2 * MARGIN, height: this.#camera.height - 2 * MARGIN };
    this.#centres = arrange(this.#nodes, this.#edges, size, this.isNarrow);
    this.#boxes = new Map(this.#nodes.map((node) => [node.id, this.#boxOf(node)]));
    this.#camera.fit(this.#extent([]));
    this.#frame = this.#camera.layoutView;
  }

  /** A node that was drawn earlier returns to its place, unless another has taken it. */
  #addNodes() {
    const staying = this.#nodes.filter((node) => this.#boxes.has(node.id));
    const coming = this.#nodes.filter((node) => !this.#boxes.has(node.id));
    const boxes = (this.#boxes = new Map(staying.map((node) => [node.id, this.#boxOf(node)])));
    const isKnown = (node) => this.#centres.has(node.id);
    for (const node of [...coming.filter(isKnown), ...coming.filter((node) => !isKnown(node))]) {
      const placed = [...boxes.values()];
      if (!isKnown(node) || placed.some((other) => gap(other, this.#boxOf(node)) < 0)) {
        const ink = new Ink();
        const neighbours = [];
        for (const edge of this.#edges) {
          const [from, to] = [boxes.get(edge.head), boxes.get(edge.tail)];
          if (from && to) ink.add(pointsAlong(this.#curveOf(edge), CELL));
          else if ((from || to) && [edge.head, edge.tail].includes(node.id)) neighbours.push(from ?? to);
        }
        const size = { width: node.width, height: node.height };
        this.#centres.set(node.id, freePlace(size, placed, neighbours, this.#camera.layoutView, ink));
      }
      boxes.set(node.id, this.#boxOf(node));
    }
  }

  #boxOf({ id, width, height }) {
    return { ...this.#centres.get(id), width, height };
  }

  #curveOf({ id, head, tail }) {
    return connect(this.#boxes.get(head), this.#boxes.get(tail), this.#bends.get(id) ?? 0);
  }

  /** The box around all nodes and these edges, with a margin. */
  #extent(edges) {
    const bulges = edges.flatMap((edge) => [0.3, 0.5, 0.7].map((t) => pointAt(this.#curveOf(edge), t)));
    const box = bounds([...this.#boxes.values(), ...bulges]);
    return { ...box, width: box.width + 2 * MARGIN, height: box.height + 2 * MARGIN };
  }

  #resize() {
    const { clientWidth, clientHeight } = this.svg;
    if (!this.#nodes.length || !clientWidth) return;
    if (clientWidth === this.#camera.width && clientHeight === this.#camera.height) return;
    if (!this.#isMoved) this.forget();
    this.draw(this.#nodes, this.#edges);
  }

  #drag(id, x, y) {
    const [camera, box] = [this.#camera, this.#boxes.get(id)];
    if (box) {
      this.#centres.set(id, { x: (box.x += x / camera.zoom), y: (box.y += y / camera.zoom) });
      this.#moveShapes();
    } else {
      [camera.x, camera.y] = [camera.x + x, camera.y + y];
      this.#pan();
    }
    this.#afterGesture();
  }

  /** Labels ride on their edges during a gesture, and are placed again when it pauses. */
  #afterGesture() {
    this.svg.classList.add("moved");
    clearTimeout(this.#labelTimer);
    this.#labelTimer = setTimeout(() => this.#showLabels(), LABEL_DELAY);
  }

  #pan() {
    this.#content.setAttribute("transform", `translate(${this.#camera.x},${this.#camera.y})`);
  }

  #moveShapes() {
    const camera = this.#camera;
    const zoomed = (id) => camera.zoomed(this.#boxes.get(id));
    for (const { id } of this.#nodes) this.#shapes.get(id).move(zoomed(id), camera.scale);
    for (const { id, head, tail } of this.#edges) {
      this.#curves.set(id, connect(zoomed(head), zoomed(tail), this.#bends.get(id) * camera.zoom));
      this.#shapes.get(id).move(this.#curves.get(id), camera.scale);
    }
    for (const label of this.#labels) label.move(this.#curves.get(label.id));
    this.#pan();
  }

  #showLabels() {
    const camera = this.#camera;
    const isReadable = camera.zoom >= READABLE_ZOOM;
    const areFew = this.#edges.length <= FEW_EDGES && isReadable;
    const edges = this.#edges.map((edge) => ({
      ...edge,
      curve: this.#curves.get(edge.id),
      mayHaveLabel: isReadable || edge.isHighlighted,
      needsLabel: areFew || edge.isHighlighted,
    }));
    // Where every edge gets a label, the short ones choose first, since they have the least choice.
    const span = ({ curve }) => distance(curve[0], curve[3]);
    edges.sort(areFew ? (a, b) => span(a) - span(b) : (a, b) => b.rank - a.rank);
    const nodes = [...this.#boxes.values()].map((box) => camera.zoomed(box));
    this.#labels = placeLabels(edges, nodes, camera.view).map(labelShape);
    for (const label of this.#labels) label.move(this.#curves.get(label.id));
    const leaders = this.#labels.map((label) => label.leader).filter(Boolean);
    this.#labelLayer.replaceChildren(...leaders, ...this.#labels.map((label) => label.element));
  }

  /** An edge and its label light up together, which tells whose label it is. */
  #markHovered(id) {
    for (const element of this.svg.querySelectorAll(".hovered")) element.classList.remove("hovered");
    const shapes = [this.#shapes.get(id), this.#labels.find((label) => label.id === id)];
    for (const shape of shapes) shape?.element.classList.add("hovered");
  }
}
