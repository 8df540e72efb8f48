// Draws a subgraph with Cytoscape.

import cytoscape from "./vendor/cytoscape-3.35.1.min.js";

const LANES = { question: 0, context: 1, other: 1, answer: 2 };
const LONGEST_NAME = 44;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const font = { "font-family": getComputedStyle(document.body).fontFamily, "min-zoomed-font-size": 5 };
const line = (name) => ({ "line-color": colour(name), "target-arrow-color": colour(name), "line-opacity": 1 });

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
      "text-events": "yes",
      "text-background-color": "white",
      "text-background-opacity": 0.92,
      "text-background-padding": 2,
      "text-background-shape": "round-rectangle",
    },
  },
  { selector: "edge.narrow", style: { "text-max-width": 76 } },
  { selector: "edge.bowed", style: { "curve-style": "unbundled-bezier", "control-point-distances": "data(bow)" } },
  { selector: "edge.crowded", style: { "text-opacity": 0, "text-events": "no", "line-opacity": 0.3 } },
  { selector: "edge.attended", style: { ...line("attended"), "text-opacity": 1, "z-index": 1 } },
  { selector: "edge.near", style: { "text-opacity": 1, "line-opacity": 1, "z-index": 1 } },
  { selector: "edge.chosen", style: { ...line("chosen"), "text-opacity": 1, "z-index": 2 } },
  { selector: "node.chosen", style: { "border-color": colour("chosen"), "border-width": 3 } },
];

export class Drawing {
  constructor(container, onSelect) {
    this.container = container;
    this.cy = cytoscape({ container, style: STYLE, autounselectify: true, boxSelectionEnabled: false, maxZoom: 3 });
    this.cy.on("tap", ({ target }) => onSelect(target === this.cy ? null : target.id()));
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
        this.cy.$id(edge.id).data({
          width: known ? 1 + 10 * weight : 2,
          label: known ? `${edge.relation} ${weight.toFixed(2)}` : edge.relation,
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
    cy.edges().toggleClass("narrow", narrow).toggleClass("crowded", edges.length > 40);
    const lanes = [0, 1, 2].map((lane) => cy.nodes().filter((node) => LANES[node.data("kind")] === lane));
    if (lanes.every((lane) => lane.length <= (narrow ? 5 : 12))) {
      this.#placeInLanes(lanes.filter((lane) => lane.length));
    } else {
      cy.layout({ name: "circle" }).run();
      cy.layout({ name: "cose", animate: false, numIter: 300, idealEdgeLength: 130, nodeRepulsion: 4e5 }).run();
    }
    cy.fit(undefined, narrow ? 6 : 16);
    if (cy.zoom() > 1.1) cy.zoom(1.1).center();
  }

  /** The question's entities, the others and the option's: columns on a wide screen, rows on a narrow one. */
  #placeInLanes(lanes) {
    const { cy, narrow } = this;
    const [length, breadth] = narrow ? [cy.height() - 70, cy.width()] : [cy.width() - 200, cy.height() - 40];
    const slots = new Map();
    lanes.forEach((lane, index) => {
      // Sorting by the neighbours in earlier lanes keeps crossings few.
      const pull = (node) => {
        const placed = node.neighborhood("node").filter((other) => slots.has(other.id()));
        return placed.reduce((sum, other) => sum + slots.get(other.id()).across, 0) / (placed.length || 1);
      };
      const gap = Math.max(narrow ? 112 : 54, Math.min(breadth / lane.length, 130));
      const along = (length * index) / Math.max(lanes.length - 1, 1);
      lane.toArray().sort((a, b) => pull(a) - pull(b)).forEach((node, place) => {
        const across = gap * (place - (lane.length - 1) / 2);
        slots.set(node.id(), { index, across });
        node.position(narrow ? { x: across, y: along } : { x: along, y: across });
      });
    });
    // An edge within a lane, or over one, bends so as not to run under the nodes between its ends.
    const middle = lanes.length === 3 ? lanes[1].map((node) => slots.get(node.id()).across) : [];
    for (const edge of cy.edges().filter((edge) => edge.isSimple())) {
      const [from, to] = [edge.source(), edge.target()].map((node) => slots.get(node.id()));
      const twin = edge.parallelEdges().toArray().findIndex((other) => other.same(edge));
      let bow;
      if (from.index === to.index) {
        const outwards = (from.index === 0) === (from.across < to.across) !== narrow ? 1 : -1;
        bow = outwards * ((narrow ? 110 : 230) + 50 * twin);
      } else if (Math.abs(from.index - to.index) === 2) {
        const centre = (from.across + to.across) / 2;
        const clearance = narrow ? 75 : 42;
        const free = [centre, ...middle.flatMap((across) => [across - clearance, across + clearance])]
          .filter((spot) => middle.every((across) => Math.abs(across - spot) >= clearance - 1))
          .sort((a, b) => Math.abs(a - centre) - Math.abs(b - centre));
        const spot = free[0];
        middle.push(spot);
        bow = 2 * (spot - centre) * (from.index < to.index !== narrow ? 1 : -1);
      } else {
        continue;
      }
      edge.data({ bow }).addClass("bowed");
    }
  }
}
