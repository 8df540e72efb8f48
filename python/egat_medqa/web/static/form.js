// The form in which a question is typed or pasted.

import { call } from "./api.js";
import { $, clearError, element, fill, showError } from "./dom.js";

const MIN_OPTIONS = 2;
const EMPTY = { question: "", options: ["", "", "", ""] };

/** A, B, ..., Z, AA, AB, ..., as the server labels them. */
const labelOf = (index) =>
  (index < 26 ? "" : labelOf(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));

export class Form {
  /** The label of the right option, if a pasted question gave it and nothing was edited since. */
  #answer;
  /** What was typed before lettered lines of the question were taken for its options. */
  #beforeReading;
  /** The text whose lettered lines the reader wants to keep in the question. */
  #keptWhole;

  /** `onAsk` gets the question as the server has read and checked it. */
  constructor(onAsk) {
    this.restore(EMPTY);
    $("#form").oninput = () => this.#edited();
    $("#add-option").onclick = () => this.#setOptions([...this.#options(), ""], -1);
    $("#clear").onclick = () => this.restore(EMPTY);
    $("#keep-whole").onclick = () => {
      this.restore({ ...this.#beforeReading, keptWhole: this.#beforeReading.question });
      clearError();
      $("#question").focus();
    };
    $("#form").onsubmit = async (event) => {
      event.preventDefault();
      if ($("#form").ariaBusy) return;
      $("#form").ariaBusy = true;
      await this.#read().then(onAsk, showError);
      $("#form").ariaBusy = null;
    };
  }

  save() {
    const remembered = { answer: this.#answer, beforeReading: this.#beforeReading, keptWhole: this.#keptWhole };
    return { question: $("#question").value, options: this.#options(), ...remembered };
  }

  restore({ question, options, answer, beforeReading, keptWhole }) {
    $("#question").value = question;
    this.#setOptions(options);
    [this.#answer, this.#beforeReading, this.#keptWhole] = [answer, beforeReading, keptWhole];
    $("#lettered").hidden = !beforeReading;
  }

  #edited() {
    this.#answer = this.#beforeReading = undefined;
    $("#lettered").hidden = true;
  }

  #options() {
    return [...$("#fields").querySelectorAll("input")].map((input) => input.value);
  }

  /** With `focusAt`, the reader changed the list, and the field at that index gets the focus. */
  #setOptions(options, focusAt = null) {
    const field = (value, index) => {
      const label = labelOf(index);
      const onclick = () => this.#setOptions(this.#options().toSpliced(index, 1), Math.min(index, options.length - 2));
      const disabled = options.length <= MIN_OPTIONS;
      return element(
        "div",
        {},
        element("label", {}, label, element("input", { value, ariaLabel: `Option ${label}` })),
        element(
          "button",
          { type: "button", className: "close", ariaLabel: `Remove option ${label}`, onclick, disabled },
          "×",
        ),
      );
    };
    fill($("#fields"), options.map(field));
    if (focusAt === null) return;
    this.#edited();
    [...$("#fields").querySelectorAll("input")].at(focusAt).focus();
  }

  async #read() {
    const typed = { question: $("#question").value, options: this.#options() };
    if (typed.question !== this.#keptWhole) {
      const pasted = await call("sheet", { text: typed.question }).catch((error) => {
        if (error.isRefusal) this.restore({ ...typed, beforeReading: typed });
        throw error;
      });
      if (pasted) {
        const { question, options, answer_idx } = pasted;
        this.restore({ question, options: Object.values(options), answer: answer_idx, beforeReading: typed });
      }
    }
    const { question, options } = this.save();
    // An empty field in the middle is kept, and refused: dropping it would shift the letters.
    while (options.length && !options.at(-1).trim()) options.pop();
    return call("check", { question, options, answer_idx: this.#answer });
  }
}
