// Draws nodes and edges in SVG. Drawing them again moves neither the view nor a node that is already there.

import { svgElement } from "../dom.js";
import { Camera } from "./camera.js";
import { watchGestures } from "./gestures.js";
import { connect, distance, gap, pointsAlong } from "./geometry.js";
import { placeLabels } from "./labels.js";
import { CELL } from "./occupancy.js";
import { Placement } from "./placement.js";
import { edgeShape, labelShape, nodeShape } from "./shapes.js";
import { wrap } from "./text.js";

const NARROW_WIDTH = 560;
const FEW_EDGES = 16;
const MANY_EDGES = 40;
const READABLE_ZOOM = 0.5;
const LABEL_DELAY = 120;

export class Drawing {
  #camera = new Camera();
  #placement = null;
  #nodes = [];
  #edges = [];
  #labels = [];
  /** The edges' curves at the present zoom, by id. */
  #curves = new Map();
  /** The nodes' and edges' shapes, by id. */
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
    this.#placement = null;
    this.svg.classList.remove("moved");
  }

  /**
   * Both lists hold {id, name, title, classes}. A node also has a `kind`, and a `remark` after its name. An edge has a
   * `head`, a `tail`, a `thickness`, a `figure` after its name, and a `rank`: higher ones lie above lower ones. An edge
   * that `isHighlighted` has a label at any zoom, and one that `isOnTop` lies above the nodes too.
   */
  draw(nodes, edges) {
    const style = { fontSize: 12.5, maxWidth: this.isNarrow ? 88 : 140, padding: { x: this.isNarrow ? 6 : 10, y: 7 } };
    this.#nodes = nodes.map((node) => ({ ...node, ...wrap(node.name, style, node.remark) }));
    this.#edges = edges;
    Object.assign(this.#camera, { width: this.svg.clientWidth, height: this.svg.clientHeight });
    this.#placement ??= new Placement(this.#nodes, edges, this.#camera, this.isNarrow);
    this.#placement.update(this.#nodes, edges, this.#camera.layoutView);
    if (!this.#isMoved) this.#camera.fit(this.#placement.extent(edges));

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
    const box = this.#placement.boxes.get(edge?.tail ?? id);
    if (!box) return;
    const parts = edge ? pointsAlong(this.#curves.get(id), CELL, camera.view) : [camera.zoomed(box)];
    if (parts.some((part) => gap(part, camera.view) < 0)) return;
    camera.centreOn(box);
    this.#pan();
    this.#showLabels();
  }

  #resize() {
    const { clientWidth, clientHeight } = this.svg;
    if (!this.#nodes.length || !clientWidth) return;
    if (clientWidth === this.#camera.width && clientHeight === this.#camera.height) return;
    if (!this.#isMoved) this.forget();
    this.draw(this.#nodes, this.#edges);
  }

  #drag(id, x, y) {
    const camera = this.#camera;
    if (this.#placement.boxes.has(id)) {
      this.#placement.move(id, x / camera.zoom, y / camera.zoom);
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
    const zoomed = (id) => camera.zoomed(this.#placement.boxes.get(id));
    for (const { id } of this.#nodes) this.#shapes.get(id).move(zoomed(id), camera.scale);
    for (const { id, head, tail } of this.#edges) {
      this.#curves.set(id, connect(zoomed(head), zoomed(tail), this.#placement.bends.get(id) * camera.zoom));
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
    const nodes = [...this.#placement.boxes.values()].map((box) => camera.zoomed(box));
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
