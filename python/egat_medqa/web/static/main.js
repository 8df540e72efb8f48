// Joins the page's parts, and moves between its views.

import { call } from "./api.js";
import { DevList } from "./dev.js";
import { $, clearError, showError } from "./dom.js";
import { Explorer } from "./explorer.js";
import { Form } from "./form.js";
import { counted } from "./format.js";
import { History } from "./history.js";

const run = await call("run").catch((error) => {
  showError(error);
  throw error;
});
const tabs = [...document.querySelectorAll("nav button")];
const explorer = new Explorer(run);
const form = new Form((question) => go("result", { question }));
const devList = new DevList(run.dev, openDev);
const history = new History(save, (state) => restore(state, false));
let view;

function save() {
  return { view, form: form.save(), dev: devList.save(), opened: explorer.save() };
}

/** Back and Forward leave a draft or a search alone unless they return to it, so that they never lose one. */
function restore(state, isReload) {
  if (!state) return showAddress();
  show(state.view, state.opened);
  if (isReload || view === "form") form.restore(state.form);
  if (isReload || view === "dev") devList.restore(state.dev);
  if (view === "dev") devList.focusPicked();
}

function show(name, opened) {
  const hadFocus = $(`#${view ?? name}`).contains(document.activeElement);
  view = name;
  clearError();
  for (const tab of tabs) {
    const isShown = tab.dataset.view === name;
    tab.ariaPressed = isShown;
    tab.disabled = tab.dataset.view === "result" && !opened;
    $(`#${tab.dataset.view}`).hidden = !isShown;
  }
  if (hadFocus) $(`#${name}`).focus({ preventScroll: true });
  explorer.open(opened);
}

function go(name, opened = explorer.save()) {
  const hashes = { form: "", dev: "#dev", result: opened?.devNumber ? `#dev=${opened.devNumber}` : "" };
  history.push(hashes[name]);
  const list = devList.save();
  show(name, opened);
  if (name === "dev") devList.restore(list);
  scrollTo(0, 0);
}

function devQuestion(devNumber) {
  const { question, options, answer_idx } = run.dev[devNumber - 1];
  return { question: { question, options, answer_idx }, devNumber };
}

function openDev(number) {
  go("result", devQuestion(number));
  $("#result").focus({ preventScroll: true });
}

function showAddress() {
  const number = new URLSearchParams(location.hash.slice(1)).get("dev");
  if (/^\d+$/.test(number) && run.dev[number - 1]) return show("result", devQuestion(Number(number)));
  show(number === null ? "form" : "dev", null);
  const last = run.dev.length.toLocaleString("en");
  if (number) showError({ message: `there is no dev question ${number.slice(0, 20)}; they run from 1 to ${last}` });
}

const model = run.gnn === "none" ? "Text alone" : `${run.gnn.toUpperCase()}, ${counted(run.layers, "layer")}`;
const caveat = run.graph_only ? " on questions made from the graph, so it measures reading the graph" : "";
$("#run").textContent = `${model} · dev accuracy ${run.dev_accuracy}${caveat}`;
for (const tab of tabs) tab.onclick = () => tab.dataset.view === view || go(tab.dataset.view);
$("#example").onclick = () => openDev(1 + Math.floor(Math.random() * run.dev.length));
$("#edit").onclick = () => {
  const { question, options } = explorer.save().question;
  go("form");
  form.restore({ question, options: Object.values(options), keptWhole: question });
};
$("#error button").onclick = () => {
  $(`#${view}`).focus({ preventScroll: true });
  clearError();
};
restore(history.arrive(), true);
$("main").inert = false;
