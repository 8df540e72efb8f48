// What the selected edge attended to in the line graph.

const MAX_LISTED = 6;
const SMALLEST_LISTED = 0.001;

const total = (rows) => rows.reduce((sum, row) => sum + row.weight, 0);

/**
 * Returns the rows of the edge `itself`, those of the strongest `others`, and the `rest` as a count and a weight. A row
 * holds an edge's `id`, `inverse` and `weight`, of which `lifted` went to its lifted node. The last layer gives null.
 */
export function attendedTo(subgraph, { id: selected, neighbours }) {
  const rows = new Map();
  for (const { edge: id, inverse, lifted, weights } of neighbours) {
    const weight = subgraph.average(weights);
    const key = id === selected ? inverse : id;
    if (!rows.has(key)) rows.set(key, { id, inverse, weight: 0, lifted: 0 });
    rows.get(key).weight += weight;
    if (lifted) rows.get(key).lifted += weight;
  }
  const strongest = [...rows.values()].filter((row) => !Number.isNaN(row.weight)).sort((a, b) => b.weight - a.weight);
  if (!strongest.length) return null;
  const others = strongest.filter((row) => row.id !== selected);
  const listed = others.slice(0, MAX_LISTED).filter((row) => row.weight >= SMALLEST_LISTED);
  const rest = others.slice(listed.length);
  const itself = strongest.filter((row) => row.id === selected);
  return { itself, others: listed, rest: { count: rest.length, weight: total(rest) } };
}
