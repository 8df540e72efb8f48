// The page is built with `element` and `svgElement` alone. A string becomes a text node, so no text is read as HTML.

export const $ = (selector) => document.querySelector(selector);

/** Children may be nested in arrays, and those that are false or empty are left out. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

export function element(tag, properties, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), children);
}

export function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return fill(made, children);
}

export const number = (text) => element("span", { className: "number" }, text);

export const muted = (text) => element("p", { className: "muted" }, text);

/**
 * Runs `rebuild`. If that replaces the element with the focus, the focus goes to the new one with the same `focusKey`,
 * or else to the region that held it.
 */
export function keepingFocus(rebuild) {
  const focused = document.activeElement;
  const region = focused.parentElement?.closest("[tabindex='-1']");
  const twins = () => [...region.querySelectorAll("*")].filter((one) => one.focusKey === focused.focusKey);
  const place = region && focused.focusKey ? twins().indexOf(focused) : -1;
  rebuild();
  if (region && !focused.isConnected) (twins()[place] ?? region).focus({ preventScroll: true });
}

const LONGEST_CLICK = 500;
let click = Promise.resolve();
addEventListener("pointerdown", () => {
  click = new Promise((resolve) => {
    addEventListener("pointerup", () => setTimeout(resolve), { once: true });
    setTimeout(resolve, LONGEST_CLICK);
  });
});

/** Resolves when no click is under way. A button that is replaced between its press and its release loses the click. */
export const endOfClick = () => click;

export function showError({ message }) {
  $("#error p").textContent = `${message[0].toUpperCase()}${message.slice(1)}.`;
  $("#error").hidden = false;
}

export function clearError() {
  $("#error").hidden = true;
}
