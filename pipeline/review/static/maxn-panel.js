// MaxN by species: steps through each species' peak frames, and signs off its count.

import { createElement, getElement, isSameSpecies, showNotice } from "./dom.js";

const getLabel = ({ species }) => (species === null ? "All fish" : species || "Unnamed");

export class MaxNPanel {
  #rows = [];
  #focusedSpecies; // undefined if no row is focused, and null for all fish
  #peakFrames = new Set(); // that have been shown for the focused row
  #callbacks;

  /** @param callbacks `getFrame()`, `showPeak(frameIndex)`, `onClearFocus()` and `submit(correction)`. */
  constructor(callbacks) {
    this.#callbacks = callbacks;
    getElement("next-peak").onclick = () => this.#showNextPeak();
    getElement("sign-off").onclick = () => this.#signOff();
    getElement("school-form").onsubmit = (event) => {
      event.preventDefault();
      document.activeElement.blur();
      const count = getElement("school-count").valueAsNumber;
      callbacks.submit({ kind: "school", frame: callbacks.getFrame().frame, species: this.#focusedSpecies ?? "", count });
    };
  }

  /** The focused row's species, "" for unnamed fish, or null. */
  get focusedSpecies() {
    return this.#focusedRow?.species ?? null;
  }

  get #focusedRow() {
    return this.#rows.find((row) => row.species === this.#focusedSpecies);
  }

  setRows(rows) {
    this.#rows = rows;
    this.render();
  }

  clearFocus() {
    this.#focusedSpecies = undefined;
    this.render();
    this.#callbacks.onClearFocus();
  }

  render() {
    const [focusedRow, frame] = [this.#focusedRow, this.#callbacks.getFrame()];
    getElement("maxn").replaceChildren(...this.#rows.map((row) => createElement(
      "button",
      { className: "maxn-row", ariaPressed: row === focusedRow, title: getLabel(row), onclick: () => this.#focusRow(row) },
      createElement("span", {}, getLabel(row)),
      createElement("b", {}, row.maxn),
      createElement("small", { className: row.is_verified ? "good" : "muted" }, row.is_verified ? "✓ verified" : row.is_required ? "to check" : ""),
    )));
    if (!this.#rows.length) getElement("maxn").textContent = "Discovery was off, so there are no counts.";
    getElement("next-peak").disabled = getElement("sign-off").disabled = !this.#rows.length;
    this.renderSchoolCount(frame);
  }

  renderSchoolCount(frame) {
    const focusedRow = this.#focusedRow;
    getElement("school-form").hidden = !focusedRow || !frame;
    if (!focusedRow || !frame || document.activeElement === getElement("school-count")) return;
    const species = focusedRow.species ?? "";
    getElement("school-label").textContent = `${species || "Unnamed fish"} in this frame with no box`;
    getElement("school-count").value = frame.schools.find(([name]) => isSameSpecies(name, species))?.[1] ?? 0;
  }

  #findUnverifiedRow() {
    return this.#rows.find((row) => row.is_required && !row.is_verified);
  }

  #focusRow(row) {
    this.#focusedSpecies = row.species;
    this.#peakFrames.clear();
    this.render();
    return this.#showNextPeak();
  }

  // Peaks are in descending order of count. A correction can add a higher one at any time.
  async #showNextPeak() {
    const row = this.#focusedRow;
    if (!row) return this.#focusRow(this.#findUnverifiedRow() ?? this.#rows[0]);
    if (row.peaks.every(([frameIndex]) => this.#peakFrames.has(frameIndex))) this.#peakFrames.clear();
    const index = row.peaks.findIndex(([frameIndex]) => !this.#peakFrames.has(frameIndex));
    if (index < 0) return showNotice(`${getLabel(row)}: none in any counted frame. Sign off to confirm that.`);
    const [frameIndex, count] = row.peaks[index];
    this.#peakFrames.add(frameIndex);
    await this.#callbacks.showPeak(frameIndex);
    showNotice(`${getLabel(row)}: ${count} in this frame (peak ${index + 1} of ${row.peaks.length}). Click a dotted box to add that fish.`);
  }

  // Only the frame on screen can be signed off, so any other state shows the MaxN frame first.
  async #signOff() {
    const [row, frame] = [this.#focusedRow, this.#callbacks.getFrame()];
    if (!row) return this.#showNextPeak();
    if (row.maxn && countFish(frame, row.species) !== row.maxn) return this.#focusRow(row);
    const correction = { kind: "sign_off", species: row.species, frame: frame?.frame ?? 0, count: row.maxn };
    if (!(await this.#callbacks.submit(correction))) return;
    const nextRow = this.#findUnverifiedRow();
    if (nextRow) return this.#focusRow(nextRow);
    this.clearFocus();
    showNotice("Every MaxN of this dive is signed off.", "good");
  }
}

/** Returns the frame's count of `species`, or of all fish if it is null. */
export function countFish(frame, species) {
  if (!frame || frame.exclusion_reason) return 0;
  const isMatch = (name) => species === null || isSameSpecies(name, species);
  const boxCount = frame.tracks.filter((track) => track.status === "seen" && track.is_counted && isMatch(track.species)).length;
  return frame.schools.reduce((sum, [name, count]) => sum + (isMatch(name) ? count : 0), boxCount);
}
