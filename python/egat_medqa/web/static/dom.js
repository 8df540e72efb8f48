// The page is built with `element` alone. A string becomes a text node, so no text is ever read as HTML.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export const number = (text) => element("span", { className: "number" }, text);

export const muted = (text) => element("p", { className: "muted" }, text);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** A relation's name with its arrow, as a button that selects the edge. */
export function relation(name, inverse, onclick) {
  return element("button", { className: "relation", onclick }, inverse ? `← ${name}` : `${name} →`);
}
