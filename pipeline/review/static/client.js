// The dive's state on the server, and this tab's changes to it with their undo history.

import { RequestError, createUrl, requestJson } from "../shared/api.js";
import { coalesceCalls, getElement, showError, showNotice } from "./dom.js";

const POLL_INTERVAL_MS = 2000;

export const diveIndex = Number(new URLSearchParams(location.search).get("dive") ?? 0);

const getDivePath = (path) => `api/${path}${path.includes("?") ? "&" : "?"}dive=${diveIndex}`;

export const requestDive = (path, body) => requestJson(getDivePath(path), body);

export async function requestImage(path) {
  const response = await fetch(createUrl(getDivePath(path))).catch(() => null);
  if (!response) throw new RequestError("Finwake is not answering", null);
  if (response.ok) return response.blob();
  const { error } = await response.json().catch(() => ({}));
  throw new RequestError(error ?? "the image could not be read", response.status);
}

/** The history belongs to this tab, so that undo never reverts another tab's change. */
export class DiveClient {
  state;
  #onChange;
  #pendingChange = null;
  #history; // stacks of { id, isRemoval }
  #historyKey;

  /** @param onChange Is awaited after `state` changes, in this tab or in another. */
  constructor(state, onChange) {
    this.state = state;
    this.#onChange = onChange;
    this.#historyKey = `history ${state.session_id}`;
    this.#history = JSON.parse(readStorage(this.#historyKey)) ?? { undo: [], redo: [] };
    this.#saveHistory();
    const poll = coalesceCalls(() => this.#poll());
    setInterval(() => document.hidden || poll(), POLL_INTERVAL_MS);
    addEventListener("focus", poll);
  }

  /** Posts a new correction, and returns whether it was saved. */
  submit(path, body, { progressText = "Saving…", canQueue = false } = {}) {
    return this.#runChange(progressText, canQueue, async () => {
      const response = await requestDive(path, body);
      this.#history = { undo: [...this.#history.undo, { id: response.action.id, isRemoval: false }], redo: [] };
      return [response, "Saved"];
    });
  }

  removeAction(id) {
    return this.#runChange("Removing…", false, async () => {
      const response = await requestDive(`actions/${id}/remove`, {});
      this.#history = { undo: [...this.#history.undo, { id, isRemoval: true }], redo: [] };
      return [response, "Removed"];
    });
  }

  undo() {
    return this.#moveInHistory("undo", "redo");
  }

  redo() {
    return this.#moveInHistory("redo", "undo");
  }

  #moveInHistory(source, destination) {
    return this.#runChange("Saving…", false, async () => {
      const { id, isRemoval } = this.#history[source].at(-1);
      const isUndo = source === "undo";
      const response = await requestDive(`actions/${id}/${isRemoval === isUndo ? "restore" : "remove"}`, {});
      this.#history[destination].push(this.#history[source].pop());
      return [response, `${isUndo ? "Undid" : "Redid"}${isRemoval ? " the removal of" : ""}`];
    });
  }

  // A change that cannot queue is refused while another runs, because it may be a repeated key.
  async #runChange(progressText, canQueue, request) {
    if (this.#pendingChange && !canQueue) {
      showNotice("The previous change is still being saved.", "warn");
      return false;
    }
    while (this.#pendingChange) await this.#pendingChange;
    showNotice(progressText, "warn");
    this.#pendingChange = request().then(async ([response, verb]) => {
      this.#saveHistory();
      await this.#setState(response.state);
      if (response.write_error) showNotice(response.write_error, "bad");
      else if (getElement("notice").textContent === progressText) showNotice(`${verb}: ${response.action.description}.`, "good");
      return true;
    }).catch((error) => {
      showError(error);
      return false;
    }).finally(() => (this.#pendingChange = null));
    return this.#pendingChange;
  }

  async #poll() {
    if (this.#pendingChange) return;
    const knownState = this.state;
    const { revision, session_id } = await requestDive("revision");
    if (revision === knownState.revision && session_id === knownState.session_id) return;
    const state = await requestDive("dive");
    if (this.#pendingChange || knownState !== this.state) return;
    if (state.session_id !== knownState.session_id) return location.reload();
    await this.#setState(state);
  }

  #setState(state) {
    const previousState = this.state;
    this.state = state;
    return this.#onChange(previousState);
  }

  #saveHistory() {
    for (const name of ["undo", "redo"]) getElement(name).disabled = !this.#history[name].length;
    writeStorage(this.#historyKey, JSON.stringify(this.#history));
  }
}

// Browsers may deny storage to a page in another site's iframe.
export function readStorage(key) {
  try {
    return sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

export function writeStorage(key, value) {
  try {
    sessionStorage.setItem(key, value);
  } catch {}
}
