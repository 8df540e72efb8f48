// One option's subgraph: its weights under the chosen layer and head, and the part of it that is on show.

const KINDS = ["answer", "context", "question", "other"];

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const pick = (values, index) => (index === null ? values : values.slice(index, index + 1));

export class Subgraph {
  /** `lens` is {layer, head}, where null stands for the mean. `step` is how much one request for more adds. */
  constructor(option, lens, step) {
    Object.assign(this, { option, lens, step });
    this.nodes = new Map(option.nodes.map((node) => [node.id, node]));
    this.edges = new Map(option.edges.map((edge) => [edge.id, edge]));
    this.reset();
  }

  /** NaN where the layer has no such weights. */
  seen(weights) {
    return mean(pick(weights ?? [], this.lens.layer).flatMap((heads) => pick(heads, this.lens.head)));
  }

  weight(edge, inverse = edge.inverse_leads) {
    return this.seen(inverse ? edge.inverse : edge.forward);
  }

  name(id) {
    return this.nodes.get(id).name;
  }

  /** Edges at the option come first, then those at the context and the question; within a group, the strongest. */
  ranked() {
    const group = (edge) => Math.min(...[edge.head, edge.tail].map((id) => KINDS.indexOf(this.nodes.get(id).kind)));
    return this.option.edges
      .map((edge) => ({ edge, group: group(edge), weight: this.weight(edge) }))
      .sort((a, b) => a.group - b.group || b.weight - a.weight)
      .map(({ edge }) => edge);
  }

  hiddenEdges(node = null) {
    const touches = (edge) => node === null || edge.head === node || edge.tail === node;
    return this.ranked().filter((edge) => !this.shown.has(edge.id) && touches(edge));
  }

  reset() {
    this.shown = new Set();
    this.pathsShown = 0;
    this.showsAll = false;
    this.showMore();
  }

  /** The next paths, and once those run out, the next edges. */
  showMore() {
    const paths = this.option.paths.slice(this.pathsShown, this.pathsShown + this.step);
    this.pathsShown += paths.length;
    for (const step of paths.flatMap((path) => path.steps)) this.shown.add(step.edge);
    this.show(this.hiddenEdges().slice(0, this.step - paths.length));
  }

  show(edges) {
    for (const edge of edges) this.shown.add(edge.id);
  }

  showAll() {
    this.showsAll = true;
    this.pathsShown = this.option.paths.length;
    this.show(this.option.edges);
  }

  /** The nodes and edges to draw. Pruning leaves many entities without an edge, and those wait for `showAll`. */
  visible() {
    const ends = (edges) => new Set(edges.flatMap((edge) => [edge.head, edge.tail]));
    const edges = [...this.shown].map((id) => this.edges.get(id)).filter(Boolean);
    const [ids, connected] = [ends(edges), ends(this.option.edges)];
    const lonely = this.option.nodes.filter(
      (node) => !connected.has(node.id) && (this.showsAll || node.kind !== "other"),
    );
    return { nodes: [...[...ids].map((id) => this.nodes.get(id)), ...lonely], edges };
  }
}
