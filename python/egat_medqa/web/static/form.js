// The form in which a question is typed.

import { $, element } from "./dom.js";

function addField(text = "") {
  const index = $("#fields").children.length;
  const label = index < 26 ? String.fromCharCode(65 + index) : String(index + 1);
  const input = element("input", { value: text, ariaLabel: `Option ${label}` });
  $("#fields").append(element("label", {}, label, input));
  return input;
}

export function fillForm(question = "", options = ["", "", "", ""]) {
  $("#question").value = question;
  $("#fields").replaceChildren();
  for (const option of options) addField(option);
}

export function setUpForm(onAsk) {
  fillForm();
  $("#add-option").onclick = () => addField().focus();
  $("#clear").onclick = () => fillForm();
  $("#form").onsubmit = (event) => {
    event.preventDefault();
    const options = [...$("#fields").querySelectorAll("input")].map((input) => input.value);
    // An empty field in the middle is kept, and refused: dropping it would shift the letters.
    while (options.length && !options.at(-1).trim()) options.pop();
    onAsk({ question: $("#question").value, options });
  };
}
