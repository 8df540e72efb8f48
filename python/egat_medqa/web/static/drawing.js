// Draws a subgraph with Cytoscape.

import { arrange } from "./layout.js";
import cytoscape from "./vendor/cytoscape-3.35.1.min.js";

const LONGEST_NAME = 44;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const font = { "font-family": getComputedStyle(document.body).fontFamily, "min-zoomed-font-size": 3 };
const line = (name) => ({ "line-color": colour(name), "target-arrow-color": colour(name), "line-opacity": 1 });
const inFront = { "text-opacity": 1, "text-events": "yes", "z-index": 1 };

const STYLE = [
  {
    selector: "node",
    style: {
      ...font,
      shape: "round-rectangle",
      width: "data(width)",
      height: "data(height)",
      label: "data(label)",
      color: colour("ink"),
      "font-size": 12.5,
      "text-valign": "center",
      "text-wrap": "wrap",
      "text-max-width": (node) => node.data("width") - 8,
      "border-width": 1.5,
      "border-color": (node) => colour(node.data("kind")),
      "background-color": (node) => colour(`${node.data("kind")}-fill`),
    },
  },
  {
    selector: "edge",
    style: {
      ...font,
      ...line("other"),
      width: "data(width)",
      label: "data(label)",
      color: colour("ink"),
      "font-size": 11,
      "line-opacity": 0.75,
      "curve-style": "bezier",
      "control-point-step-size": 50,
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.85,
      "text-wrap": "wrap",
      "text-max-width": 112,
      "text-events": "yes",
      "text-background-color": "white",
      "text-background-opacity": 0.92,
      "text-background-padding": 2,
      "text-background-shape": "round-rectangle",
    },
  },
  { selector: 'edge[source = "context"]', style: { ...line("context"), "line-opacity": 0.35 } },
  { selector: "edge.narrow", style: { "text-rotation": "autorotate" } },
  { selector: "edge.upright", style: { label: "", "source-label": "data(label)", "source-text-offset": 24 } },
  { selector: "edge.bowed", style: { "curve-style": "unbundled-bezier", "control-point-distances": "data(bow)" } },
  { selector: "edge.crowded", style: { "text-opacity": 0, "text-events": "no", "line-opacity": 0.3 } },
  { selector: "edge.attended", style: { ...line("attended"), ...inFront } },
  { selector: "edge.near", style: { ...line("ink"), ...inFront } },
  { selector: "edge.chosen", style: { ...line("chosen"), ...inFront, "z-index": 2 } },
  { selector: "edge.crowded.near, edge.crowded.attended, edge.crowded.chosen", style: { "z-index-compare": "manual" } },
  { selector: "node.chosen", style: { "border-color": colour("chosen"), "border-width": 3 } },
];

export class Drawing {
  constructor(container, onSelect) {
    this.container = container;
    this.cy = cytoscape({ container, style: STYLE, autounselectify: true, boxSelectionEnabled: false, maxZoom: 3 });
    this.cy.on("tap", ({ target }) => onSelect(target === this.cy ? null : target.id()));
    // The wheel scrolls the page. With Ctrl, as a touchpad's pinch sends it, it zooms.
    const passBy = (event) => event.ctrlKey || event.stopPropagation();
    container.parentNode.addEventListener("wheel", passBy, { capture: true, passive: true });
  }

  zoom(factor) {
    const renderedPosition = { x: this.cy.width() / 2, y: this.cy.height() / 2 };
    this.cy.zoom({ level: this.cy.zoom() * factor, renderedPosition });
  }

  get narrow() {
    return this.container.clientWidth < 560;
  }

  /** Nodes stay where they are, also after being dragged, until the set of elements or the page's width changes. */
  draw(subgraph, chosen, attended) {
    const { nodes, edges } = subgraph.visible();
    const key = JSON.stringify([this.container.clientWidth, nodes, edges.map((edge) => edge.id)]);
    if (key !== this.key) this.#arrange(nodes, edges);
    this.key = key;
    this.cy.batch(() => {
      for (const edge of edges) {
        const weight = subgraph.weight(edge);
        const known = !Number.isNaN(weight);
        const name = edge.head === "context" ? "mentions" : edge.relation;
        this.cy.$id(edge.id).data({
          width: known ? 1 + 10 * weight : 2,
          label: known ? `${name} ${weight.toFixed(2)}` : name,
        });
      }
      this.cy.elements().removeClass("chosen attended near");
      for (const id of attended) this.cy.$id(id).addClass("attended");
      if (chosen) this.cy.$id(chosen).addClass("chosen").connectedEdges().addClass("near");
    });
  }

  forget() {
    this.key = null;
  }

  #arrange(nodes, edges) {
    const { cy, narrow } = this;
    const width = narrow ? 104 : 156;
    const nodeData = ({ id, name, kind }) => {
      const letters = [...name];
      const label = letters.length > LONGEST_NAME ? `${letters.slice(0, LONGEST_NAME - 1).join("")}…` : name;
      return { id, kind, label, width, height: 16 + 14 * Math.ceil((7.6 * label.length) / width) };
    };
    const edgeData = ({ id, head, tail }) => ({ id, source: head, target: tail, width: 1, label: "" });
    cy.elements().remove();
    cy.resize();
    cy.add([...nodes.map(nodeData), ...edges.map(edgeData)].map((data) => ({ data })));
    cy.edges()
      .toggleClass("narrow", narrow)
      .toggleClass("crowded", edges.length > 40);
    arrange(cy, narrow);
    cy.fit(undefined, narrow ? 6 : 16);
    if (cy.zoom() > 1.1) cy.zoom(1.1).center();
  }
}
