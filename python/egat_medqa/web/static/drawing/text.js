// Measures and wraps text, which SVG does not do by itself.

import { svgElement } from "../dom.js";

const MAX_LINES = 3;
const LINE_HEIGHT = 1.2;

const ruler = document.createElement("canvas").getContext("2d");
const { fontFamily } = getComputedStyle(document.body);
const widthOf = (text) => ruler.measureText(text).width;

function shortened(line, maxWidth) {
  if (widthOf(line) <= maxWidth) return line;
  const letters = [...line].slice(0, 100);
  while (letters.length && widthOf(`${letters.join("")}…`) > maxWidth) letters.pop();
  return `${letters.join("")}…`;
}

/** A text as a block of at most three lines. `ending` follows the last line, and is never cut off. */
export function wrap(text, { fontSize, maxWidth, padding }, ending = "") {
  ruler.font = `${fontSize}px ${fontFamily}`;
  let lines = [];
  for (const word of text.split(/\s+/)) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length === MAX_LINES || (lines.length && widthOf(longer) <= maxWidth)) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  // A single long word may overrun, since its beginning alone would often not tell which entity it is.
  lines = lines.map((line) => shortened(line, line.includes(" ") ? 1.2 * maxWidth : Math.max(maxWidth, 170)));
  if (ending) {
    const last = lines.pop();
    lines.push(...(widthOf(`${last} ${ending}`) <= maxWidth ? [`${last} ${ending}`] : [last, ending]));
  }
  const width = Math.max(...lines.map(widthOf)) + 2 * padding.x;
  return { lines, fontSize, width, height: lines.length * LINE_HEIGHT * fontSize + 2 * padding.y };
}

/** The elements of a wrapped block, centred on the origin. */
export function textBox({ lines, fontSize, width, height }) {
  const lineAt = (line, i) =>
    svgElement("tspan", { x: 0, y: (i - (lines.length - 1) / 2) * LINE_HEIGHT * fontSize }, line);
  return [
    svgElement("rect", { x: -width / 2, y: -height / 2, width, height, rx: 6 }),
    svgElement("text", { "font-size": fontSize }, lines.map(lineAt)),
  ];
}
