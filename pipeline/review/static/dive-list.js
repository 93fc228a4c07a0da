// Lists the dives of a directory with the work that remains in each.

import { requestJson } from "../shared/api.js";
import { diveIndex } from "./client.js";
import { createElement, formatError, getElement } from "./dom.js";

function getDiveUrl(index) {
  const url = new URL(location.href);
  url.searchParams.set("dive", index);
  return url;
}

const isComplete = (progress) => progress?.signed_off_count >= progress?.required_count;

export class DiveList {
  #names;
  #progress; // by dive: undefined until it is loaded

  constructor(names) {
    this.#names = names;
    this.#progress = names.map(() => undefined);
    getElement("show-dives").hidden = getElement("next-dive").hidden = names.length < 2;
    this.#render();
  }

  get isLoaded() {
    return this.#progress.every(Boolean);
  }

  /** The species of all loaded dives, by descending number of tracks. */
  get speciesNames() {
    const entries = this.#progress.flatMap((progress) => progress?.species_track_counts ?? []);
    return [...Map.groupBy(entries, ([name]) => name.toLowerCase()).values()]
      .map((group) => [group[0][0], group.reduce((sum, [, count]) => sum + count, 0)])
      .sort((a, b) => b[1] - a[1])
      .map(([name]) => name);
  }

  setProgress(index, progress) {
    this.#progress[index] = progress;
    this.#render();
  }

  async loadOtherDives(onLoad) {
    for (const index of this.#getOtherIndices()) {
      this.setProgress(index, await requestJson(`api/progress?dive=${index}`).catch((error) => ({ error })));
      onLoad();
    }
  }

  openNextDive() {
    location.assign(getDiveUrl(this.#findNextIndex()));
  }

  // Starting after the current dive.
  #getOtherIndices() {
    return this.#names.slice(1).map((_, offset) => (diveIndex + 1 + offset) % this.#names.length);
  }

  #findNextIndex() {
    return this.#getOtherIndices().find((index) => !isComplete(this.#progress[index]) && !this.#progress[index]?.error);
  }

  #render() {
    const completeCount = this.#progress.filter(isComplete).length;
    getElement("show-dives").textContent = `Dives: ${completeCount} of ${this.#names.length} done`;
    getElement("next-dive").disabled = this.#findNextIndex() === undefined;
    getElement("dives").replaceChildren(...this.#names.map((name, index) => {
      const progress = this.#progress[index];
      const link = createElement("a", { href: getDiveUrl(index) }, name);
      let values = ["", "", ""];
      let status = progress?.error ? createElement("span", { className: "bad" }, formatError(progress.error)) : "Loading…";
      if (progress && !progress.error) {
        values = [progress.track_count, progress.unnamed_track_count, `${progress.signed_off_count} of ${progress.required_count}`];
        status = isComplete(progress) ? createElement("span", { className: "good" }, "✓ Done") : "To do";
      }
      return createElement("tr", {}, ...[link, ...values, status].map((value) => createElement("td", {}, value)));
    }));
  }
}
