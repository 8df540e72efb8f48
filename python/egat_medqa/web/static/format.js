// Numbers as the page writes them.

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Two significant digits, so that a small weight does not read as zero and products can be checked. */
export function weightText(weight) {
  if (Number.isNaN(weight)) return "";
  return weight < 1e-4 && weight > 0 ? weight.toExponential(1) : weight.toFixed(Math.max(2, digitsFor(weight)));
}

const digitsFor = (weight) => (weight ? 1 - Math.floor(Math.log10(weight.toPrecision(2))) : 0);

/** Shares of a whole as percentages that add up to 100.0: those that lose most by rounding down are rounded up. */
export function percentsOfWhole(shares) {
  const thousandths = shares.map((share) => Math.floor(1000 * share));
  const loss = (i) => 1000 * shares[i] - thousandths[i];
  const missing = thousandths.reduce((rest, part) => rest - part, 1000);
  for (const i of [...shares.keys()].sort((a, b) => loss(b) - loss(a)).slice(0, missing)) thousandths[i] += 1;
  return thousandths.map((part) => percent(part / 1000));
}

export function changeText({ probability, probability_before }) {
  const points = 100 * (probability - probability_before);
  return `${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(2)} points`;
}
