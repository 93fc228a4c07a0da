// Assigns the commonest species to the keys 1 to 9.

import { readStorage, writeStorage } from "./client.js";
import { createElement, getElement } from "./dom.js";

const KEY_COUNT = 9;
const STORAGE_KEY = "species keys";

/** A species keeps its key while it exists, in every dive, so that a key's meaning is stable. */
export class SpeciesKeys {
  #names = JSON.parse(readStorage(STORAGE_KEY)) ?? Array(KEY_COUNT).fill(null);
  #buttons;

  /** Must run before `bindKeyboard`, which reads the buttons' shortcuts. */
  constructor(onPress) {
    this.#buttons = this.#names.map((_, index) => {
      const button = createElement("button", { id: `species-key-${index + 1}`, hidden: true, disabled: true });
      button.dataset.shortcut = index + 1;
      button.onclick = () => onPress(this.#names[index]);
      return button;
    });
    getElement("species-keys").append(...this.#buttons);
  }

  /**
   * @param names The species in use, commonest first.
   * @param isComplete Whether `names` covers every dive, so that any other species is unused.
   */
  update(names, isComplete) {
    if (isComplete) this.#names = this.#names.map((name) => (names.includes(name) ? name : null));
    const unassignedNames = names.filter((name) => !this.#names.includes(name));
    this.#names = this.#names.map((name) => name ?? unassignedNames.shift() ?? null);
    writeStorage(STORAGE_KEY, JSON.stringify(this.#names));
    this.#buttons.forEach((button, index) => {
      button.hidden = button.disabled = this.#names[index] === null;
      button.replaceChildren(createElement("kbd", {}, index + 1), ` ${this.#names[index] ?? ""}`);
    });
  }
}
