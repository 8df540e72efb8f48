// Holds the page's state, and joins its parts.

import { showAnswer } from "./answer.js";
import { call } from "./api.js";
import { setUpDev } from "./dev.js";
import { $, counted, element } from "./dom.js";
import { Drawing } from "./drawing.js";
import { fillForm, setUpForm } from "./form.js";
import { attendedTo, showPaths, showSelection } from "./panels.js";
import { Subgraph } from "./subgraph.js";

const NEIGHBOURS_DRAWN = 3;

const lens = { layer: null, head: null };
const drawing = new Drawing($("#graph"), select);
let run, request, answer, subgraph, selection;
let latest = 0;

function showView(name) {
  for (const button of document.querySelectorAll("nav button")) {
    const isShown = button.dataset.view === name;
    button.ariaPressed = isShown;
    button.disabled &&= !isShown;
    $(`#${button.dataset.view}`).hidden = !isShown;
  }
  $("#error").hidden = true;
}

function showError({ message }) {
  Object.assign($("#error"), { textContent: `Cannot answer: ${message}.`, hidden: false });
  $("#error").scrollIntoView({ block: "nearest" });
}

function render() {
  showAnswer(answer, subgraph.option.label, { onOption: showOption, onLink: select, onRestore: restore });
  if (run.gnn === "none") return;
  const attended = selection ? attendedTo(subgraph, selection).filter((one) => one.edge !== selection.id) : [];
  subgraph.show(attended.slice(0, NEIGHBOURS_DRAWN).map((one) => subgraph.edges.get(one.edge)));
  drawing.draw(
    subgraph,
    selection?.id,
    attended.map((one) => one.edge),
  );
  const [{ nodes, edges }, { option }] = [subgraph.visible(), subgraph];
  $("#title").textContent = `Subgraph of option ${option.label}`;
  $("#count").textContent =
    `${nodes.length} of ${counted(option.nodes.length, "node")}, ${edges.length} of ${counted(option.edges.length, "edge")}`;
  $("#more").disabled = edges.length === option.edges.length;
  $("#all").disabled = $("#more").disabled && nodes.length === option.nodes.length;
  showPaths(subgraph, run.gnn === "egat", select);
  showSelection(subgraph, selection, { select, remove, expand });
}

function showOption(label, before = null) {
  const option = answer.options.find((one) => one.label === label);
  subgraph = new Subgraph(option, lens, drawing.narrow ? 3 : 5);
  subgraph.show(before?.visible().edges ?? []);
  selection = null;
  render();
}

/** Only the newest request is shown, in whatever order the replies arrive. */
async function ask(next, isSameQuestion = false) {
  const turn = ++latest;
  document.body.ariaBusy = true;
  const reply = await call("ask", next).catch((error) => error);
  if (turn !== latest) return;
  document.body.ariaBusy = false;
  if (reply instanceof Error) return showError(reply);
  [request, answer] = [next, reply];
  showView("result");
  $("#welcome").hidden = true;
  $("#explanation").hidden = run.gnn === "none";
  if (isSameQuestion) showOption(subgraph.option.label, subgraph);
  else showOption(answer.prediction);
}

async function remove(id) {
  await ask({ ...request, without: [...Object.keys(answer.removed), id] }, true);
  $("#removed").scrollIntoView({ block: "nearest" });
}

function restore(id) {
  ask({ ...request, without: Object.keys(answer.removed).filter((other) => other !== id) }, true);
}

function expand(node) {
  subgraph.show(subgraph.hiddenEdges(node).slice(0, subgraph.step));
  render();
}

async function select(id, inverse) {
  const edge = subgraph.edges.get(id);
  const mine = (selection = id ? { id, inverse: inverse ?? edge?.inverse_leads } : null);
  if (edge) subgraph.show([edge]);
  else if (id && !subgraph.visible().nodes.some((node) => node.id === id)) return expand(id);
  render();
  if (!edge?.forward) return;
  const asked = { ...request, option: subgraph.option.label, edge: id, inverse: mine.inverse };
  mine.neighbours = await call("neighbours", asked).catch(showError);
  if (mine === selection) render();
}

function askDev(index) {
  const { question, options, answer_idx } = run.dev[index];
  history.replaceState(null, "", `#dev=${index + 1}`);
  fillForm(question, Object.values(options));
  ask({ question, options, answer_idx });
}

function askFromAddress() {
  const index = new URLSearchParams(location.hash.slice(1)).get("dev") - 1;
  if (run.dev[index]) askDev(index);
}

function setUpLens(name, count) {
  const choices = Array.from({ length: count }, (_, i) => element("option", { value: i }, String(i + 1)));
  $(`#${name}`).append(element("option", { value: "" }, "Mean"), ...choices);
  $(`#${name}`).onchange = ({ target }) => {
    lens[name] = target.value === "" ? null : Number(target.value);
    render();
  };
}

async function start() {
  run = await call("run");
  const shape = run.gnn === "none" ? "Text alone" : `${run.gnn.toUpperCase()}, ${counted(run.layers, "layer")}`;
  $("#run").textContent = `${shape} · dev accuracy ${run.dev_accuracy}`;
  $("#lens").hidden = run.gnn !== "egat";
  setUpLens("layer", run.layers);
  setUpLens("head", run.heads);
  setUpDev(run.dev, askDev);
  setUpForm((typed) => {
    history.replaceState(null, "", location.pathname);
    ask(typed);
  });
  for (const button of document.querySelectorAll("nav button")) button.onclick = () => showView(button.dataset.view);
  const changes = {
    more: () => subgraph.showMore(),
    all: () => subgraph.showAll(),
    "zoom-in": () => drawing.zoom(1.4),
    "zoom-out": () => drawing.zoom(1 / 1.4),
    reset: () => {
      selection = null;
      subgraph.reset();
      drawing.forget();
    },
  };
  for (const [id, change] of Object.entries(changes)) {
    $(`#${id}`).onclick = () => {
      change();
      render();
    };
  }
  $("#example").onclick = () => askDev(Math.floor(Math.random() * run.dev.length));
  window.onresize = () => answer && render();
  window.onhashchange = askFromAddress;
  askFromAddress();
}

start().catch(showError);
