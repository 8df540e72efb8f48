// The question that is open: its answer, the option and the selection on show, and what the reader has removed.

import { showAnswer, showQuestion } from "./answer.js";
import { call } from "./api.js";
import { $, clearError, element, keepingFocus, showError } from "./dom.js";
import { Drawing } from "./drawing/drawing.js";
import { ZOOM_STEP } from "./drawing/gestures.js";
import { counted } from "./format.js";
import { showInspector } from "./inspector.js";
import { showPaths } from "./lists.js";
import { attendedTo } from "./neighbours.js";
import { sceneOf } from "./scene.js";
import { Subgraph } from "./subgraph.js";

const MEAN = { layer: null, head: null };

export class Explorer {
  /** What `open` was given. It is null while no question is open. */
  #opened = null;
  /** The removals that the reader wants. The answer follows when the server has replied. */
  #without = [];
  #answer = null;
  #subgraph;
  #selection = null;
  #layerAndHead = { ...MEAN };
  #turn = 0;
  #drawing = new Drawing($("#graph"), (id) => this.#select(id));

  #actions = {
    showOption: (label) => {
      this.#showOption(label);
      this.#render();
    },
    select: (id, inverse) => {
      this.#select(id, inverse);
      this.#drawing.reveal(id);
    },
    expand: () => this.#rearrange(() => this.#showEdgesAt(this.#selection.id)),
    remove: async (id) => {
      const wasFocused = $("#inspector").contains(document.activeElement);
      const isShown = await this.#setRemoved([...new Set([...this.#without, id])]);
      if (isShown && wasFocused && !this.#selection) $("#inspector").scrollIntoView({ block: "nearest" });
    },
    putBack: (id) => this.#setRemoved(this.#without.filter((other) => other !== id)),
  };

  constructor(run) {
    this.hasGraph = run.gnn !== "none";
    this.hasAttention = run.gnn === "egat";
    $("#layer-and-head").hidden = !this.hasAttention;
    for (const [name, length] of Object.entries({ layer: run.layers, head: run.heads })) {
      $(`#${name}`).append(...Array.from({ length }, (_, i) => element("option", { value: i }, String(i + 1))));
      $(`#${name}`).onchange = ({ target }) => {
        this.#layerAndHead[name] = target.value === "" ? null : Number(target.value);
        this.#render();
      };
    }
    // These two are marked as disabled with ARIA alone, since a disabled button would drop the focus.
    const unlessDisabled = (change) => (event) => event.target.ariaDisabled === "true" || this.#rearrange(change);
    $("#more").onclick = unlessDisabled(() => this.#subgraph.showMore(this.#step));
    $("#all").onclick = unlessDisabled(() => this.#subgraph.showAll());
    $("#reset").onclick = () => this.#actions.showOption(this.#subgraph.option.label);
    $("#zoom-in").onclick = () => this.#drawing.zoom(ZOOM_STEP);
    $("#zoom-out").onclick = () => this.#drawing.zoom(1 / ZOOM_STEP);
    $("#retry").onclick = () => {
      $("#result").focus({ preventScroll: true });
      this.open(this.#opened);
    };
  }

  /** What `open` takes to show the same again. */
  save() {
    if (!this.#answer) return this.#opened;
    const { option, requested } = this.#subgraph;
    const selection = this.#selection && { id: this.#selection.id, inverse: this.#selection.inverse };
    return {
      ...this.#opened,
      without: this.#without,
      label: option.label,
      requested,
      selection,
      layerAndHead: { ...this.#layerAndHead },
    };
  }

  /** Opens {question, devNumber}, or what `save` returned. Null closes the question. */
  async open(opened) {
    if (this.#answer && JSON.stringify(opened) === JSON.stringify(this.save())) return;
    [this.#opened, this.#answer, this.#selection] = [opened, null, null];
    this.#without = opened?.without ?? [];
    $("#asked-title").textContent = opened?.devNumber ? `Dev question ${opened.devNumber}` : "Your question";
    this.#setStatus(opened ? "waiting" : "closed");
    if (!opened) {
      this.#turn += 1;
      $("main").ariaBusy = null;
      return;
    }
    const answer = await this.#ask(() => this.#setStatus("failed"));
    if (!answer) return;
    this.#answer = answer;
    this.#setStatus("answered");
    Object.assign(this.#layerAndHead, opened.layerAndHead ?? MEAN);
    for (const [name, index] of Object.entries(this.#layerAndHead)) $(`#${name}`).value = index ?? "";
    showQuestion(answer.question, this.hasGraph && ((links) => this.#selectLinked(links)));
    this.#showOption(opened.label ?? answer.prediction, opened.requested);
    this.#select(opened.selection?.id, opened.selection?.inverse);
  }

  /** While another question is awaited, the last one's drawing keeps its place on the page and cannot be used. */
  #setStatus(status) {
    $("#answer").hidden = status !== "answered";
    $("#waiting").hidden = status !== "waiting";
    $("#retry").hidden = status !== "failed";
    $("#explanation").inert = status === "waiting";
    if (status !== "waiting") $("#explanation").hidden = status !== "answered" || !this.hasGraph;
    $("#welcome").hidden = status !== "closed";
  }

  /** The answer with the wanted removals. It is null after a failure, or if a later request has replaced this one. */
  async #ask(onFailure) {
    const turn = ++this.#turn;
    clearError();
    $("main").ariaBusy = true;
    const reply = await call("ask", { ...this.#opened.question, without: this.#without }).catch((error) => error);
    if (turn !== this.#turn) return null;
    $("main").ariaBusy = null;
    if (!(reply instanceof Error)) return reply;
    showError(reply);
    onFailure();
    return null;
  }

  /** Returns whether the page now shows the answer without them. */
  async #setRemoved(ids) {
    this.#without = ids;
    const answer = await this.#ask(() => (this.#without = Object.keys(this.#answer.removed)));
    if (!answer) return false;
    this.#answer = answer;
    this.#subgraph = this.#subgraphOf(this.#subgraph.option.label, this.#subgraph.requested);
    this.#select(this.#selection?.id, this.#selection?.inverse);
    return true;
  }

  /** How many paths or edges one request for more adds. */
  get #step() {
    return this.#drawing.isNarrow ? 3 : 5;
  }

  #subgraphOf(label, requested) {
    const option = this.#answer.options.find((one) => one.label === label);
    return new Subgraph(option, this.#layerAndHead, requested);
  }

  #showOption(label, requested = undefined) {
    this.#subgraph = this.#subgraphOf(label, requested);
    if (!requested) this.#subgraph.showMore(this.#step);
    this.#selection = null;
    this.#drawing.forget();
    for (const list of document.querySelectorAll(".list")) list.scrollTop = 0;
  }

  #showEdgesAt(id) {
    this.#subgraph.show(this.#subgraph.hidden(this.#subgraph.edgesAt(id)).slice(0, this.#step));
  }

  #rearrange(change) {
    change();
    this.#drawing.forget();
    this.#render();
  }

  /** Where entities share the marked words, each click goes to the next of them. */
  #selectLinked(links) {
    const ids = links.map((link) => link.id).filter((id) => this.#subgraph.has(id));
    if (!ids.length) return showError({ message: `${links[0].name} was removed or pruned from this subgraph` });
    this.#actions.select(ids[(ids.indexOf(this.#selection?.id) + 1) % ids.length]);
    $("#graph").scrollIntoView({ block: "nearest" });
  }

  /** What is selected stays drawn afterwards. An id that the subgraph does not have selects nothing. */
  #select(id, inverse = undefined) {
    const subgraph = this.#subgraph;
    const [node, edge] = [subgraph.nodes.get(id), subgraph.edges.get(id)];
    clearError();
    if (node) {
      const drawn = subgraph.visible(this.#attendedIds()).edges;
      const edges = subgraph.edgesAt(id).filter((one) => drawn.includes(one));
      subgraph.show([node, ...edges]);
      if (!edges.length) this.#showEdgesAt(id);
    }
    if (edge) subgraph.show([edge]);
    this.#selection = node || edge ? { id, inverse: inverse ?? (edge && subgraph.drawnDirections()(edge)[0]) } : null;
    this.#render();
    if (edge?.forward) this.#readNeighbours(this.#selection);
  }

  async #readNeighbours(selection) {
    const asked = { ...this.#opened.question, without: Object.keys(this.#answer.removed) };
    const edge = { option: this.#subgraph.option.label, edge: selection.id, inverse: selection.inverse };
    const reply = await call("neighbours", { ...asked, ...edge }).catch((error) => error);
    if (selection !== this.#selection) return;
    if (reply instanceof Error) showError(reply);
    Object.assign(selection, reply instanceof Error ? { hasFailed: true } : { neighbours: reply });
    this.#render();
  }

  #attended() {
    return this.#selection?.neighbours && attendedTo(this.#subgraph, this.#selection);
  }

  #attendedIds() {
    return this.#attended()?.others.map((other) => other.id) ?? [];
  }

  #render() {
    const [answer, subgraph, selection] = [this.#answer, this.#subgraph, this.#selection];
    const { option } = subgraph;
    keepingFocus(() => {
      showAnswer(answer, option.label, this.#actions);
      if (!this.hasGraph) return;
      const [nodes, edges] = sceneOf(subgraph, selection?.id, this.#attendedIds());
      $("#title").textContent = `Subgraph of option ${option.label}: ${option.text}`;
      const part = (drawn, noun) =>
        `${drawn.length.toLocaleString("en")} of ${counted(option[`${noun}s`].length, noun)}`;
      $("#count").textContent = `${part(nodes, "node")}, ${part(edges, "edge")}`;
      const hasMore = subgraph.hidden(option.edges).length > 0 || subgraph.paths().length < option.paths.length;
      $("#more").ariaDisabled = !hasMore;
      $("#all").ariaDisabled = !hasMore && subgraph.visible().nodes.length === option.nodes.length;
      showPaths(subgraph, this.#actions.select);
      const state = { answer, subgraph, selection, attended: this.#attended(), hasAttention: this.hasAttention };
      showInspector(state, this.#actions);
      this.#drawing.draw(nodes, edges);
    });
  }
}
