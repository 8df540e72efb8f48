// One option's subgraph: its weights under the chosen layer and head, and the part of it that is on show.

const KINDS = ["answer", "context", "question", "other"];

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const pick = (values, index) => (index === null ? values : values.slice(index, index + 1));
const endsOf = (edges) => edges.flatMap((edge) => [edge.head, edge.tail]);

export class Subgraph {
  /**
   * In `layerAndHead`, null stands for the mean. The reader has `requested` to see `pathCount` paths and the nodes and
   * edges with these `ids`, or `all`. That outlasts a removal, so that putting back restores the view.
   */
  constructor(option, layerAndHead, requested = { pathCount: 0, ids: [], all: false }) {
    Object.assign(this, { option, layerAndHead, requested });
    this.nodes = new Map(option.nodes.map((node) => [node.id, node]));
    this.edges = new Map(option.edges.map((edge) => [edge.id, edge]));
  }

  has(id) {
    return this.nodes.has(id) || this.edges.has(id);
  }

  /** The mean of the weights in the chosen layer and head, or NaN if there are none. */
  average(weights) {
    return mean(pick(weights ?? [], this.layerAndHead.layer).flatMap((heads) => pick(heads, this.layerAndHead.head)));
  }

  weight(edge, inverse = edge.inverse_leads) {
    return this.average(inverse ? edge.inverse : edge.forward);
  }

  /** The paths on show. A step holds its edge itself, and the strength is the product of their weights. */
  paths() {
    const { pathCount, all } = this.requested;
    return this.option.paths
      .slice(0, all ? Infinity : pathCount)
      .map((path) => path.steps.map(({ edge, inverse }) => ({ edge: this.edges.get(edge), inverse })))
      .map((steps) => ({
        steps,
        strength: steps.reduce((product, step) => product * this.weight(step.edge, step.inverse), 1),
      }))
      .sort((a, b) => b.strength - a.strength);
  }

  /** A function from an edge to the directions whose weights are drawn: those that paths take, or the leading one. */
  drawnDirections() {
    const steps = this.paths().flatMap((path) => path.steps);
    return (edge) => {
      const walked = [false, true].filter((inverse) =>
        steps.some((step) => step.edge === edge && step.inverse === inverse),
      );
      return walked.length ? walked : [edge.inverse_leads];
    };
  }

  edgesAt(id) {
    return this.option.edges.filter((edge) => edge.head === id || edge.tail === id);
  }

  /** Those that are not on show: at the option first, then at the context and the question, and there the strongest. */
  hidden(edges) {
    const shown = new Set(this.visible().edges);
    const group = (edge) => Math.min(...endsOf([edge]).map((id) => KINDS.indexOf(this.nodes.get(id).kind)));
    return edges
      .filter((edge) => !shown.has(edge))
      .map((edge) => ({ edge, group: group(edge), weight: this.weight(edge) }))
      .sort((a, b) => a.group - b.group || b.weight - a.weight)
      .map(({ edge }) => edge);
  }

  show(items) {
    this.requested = { ...this.requested, ids: [...new Set([...this.requested.ids, ...items.map((item) => item.id)])] };
  }

  /** The next `count` paths, and once those run out, the next edges. */
  showMore(count) {
    const before = this.paths().length;
    this.requested = { ...this.requested, pathCount: this.requested.pathCount + count };
    this.show(this.visible().edges);
    this.show(this.hidden(this.option.edges).slice(0, count - (this.paths().length - before)));
  }

  showAll() {
    this.requested = { ...this.requested, all: true };
  }

  /** The nodes and edges on show, and the edges with `moreIds`. Pruning leaves many entities without an edge. */
  visible(moreIds = []) {
    if (this.requested.all) return this.option;
    const walked = this.option.paths.slice(0, this.requested.pathCount).flatMap((path) => path.steps);
    const ids = [...new Set([...this.requested.ids, ...walked.map((step) => step.edge), ...moreIds])];
    const edges = ids.map((id) => this.edges.get(id)).filter(Boolean);
    const connected = new Set(endsOf(this.option.edges));
    const alone = this.option.nodes.filter((node) => !connected.has(node.id) && node.kind !== "other");
    const nodeIds = new Set([...endsOf(edges), ...ids, ...alone.map((node) => node.id)]);
    return { nodes: [...nodeIds].map((id) => this.nodes.get(id)).filter(Boolean), edges };
  }
}
