// The SVG elements of a node, an edge and a label. Each has a `move` that puts it in its place.

import { svgElement } from "../dom.js";
import { between, distance, pointAt, shifted } from "./geometry.js";
import { textBox } from "./text.js";

const coordinates = ({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`;

function group(kind, { id, classes, title }, ...children) {
  const attributes = { class: [kind, ...classes.filter(Boolean)].join(" "), "data-id": id };
  return svgElement("g", attributes, svgElement("title", {}, title), ...children);
}

export function nodeShape(node) {
  const element = group("node", node, textBox(node));
  const move = (centre, scale) =>
    element.setAttribute("transform", `translate(${coordinates(centre)}) scale(${scale})`);
  return { element, move };
}

export function edgeShape(edge) {
  const [target, line, arrow] = ["target", "line", "arrow"].map((name) => svgElement("path", { class: name }));
  const move = (curve, scale) => {
    const thickness = Math.max(scale, 0.5) * edge.thickness;
    const size = 7 * scale + 1.2 * thickness;
    // The line stops under the arrowhead, whose tip would otherwise be as blunt as the line is wide.
    const [tip, behind] = [curve[3], pointAt(curve, 0.95)];
    const base = between(tip, behind, size / (distance(tip, behind) || 1));
    const [x, y] = [0.45 * (tip.y - base.y), 0.45 * (base.x - tip.x)];
    const [start, ...onwards] = curve.with(3, between(base, tip, 0.1)).map(coordinates);
    const path = `M${start}C${onwards.join(" ")}`;
    target.setAttribute("d", path);
    line.setAttribute("d", path);
    line.setAttribute("stroke-width", thickness);
    arrow.setAttribute("d", `M${[tip, shifted(base, x, y), shifted(base, -x, -y)].map(coordinates).join(" ")}Z`);
  };
  return { element: group("edge", edge, target, line, arrow), move };
}

/** A label that stands beside its line is tied to it by a leader, which is drawn under all labels. */
export function labelShape({ edge, block, anchor: { t }, offset }) {
  const element = group("label", edge, textBox(block));
  const leader = (offset.x || offset.y) && svgElement("path", { class: "leader" });
  const move = (curve) => {
    const anchor = pointAt(curve, t);
    const centre = shifted(anchor, offset.x, offset.y);
    element.setAttribute("transform", `translate(${coordinates(centre)})`);
    if (leader) leader.setAttribute("d", `M${coordinates(anchor)}L${coordinates(centre)}`);
  };
  return { id: edge.id, element, leader, move };
}
