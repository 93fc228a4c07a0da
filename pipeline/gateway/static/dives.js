// The dialog that lists the stored dives, with their download links.

import { createUrl, requestJson } from "../shared/api.js";
import { createElement, formatBytes, getElement, setText } from "./dom.js";

const REQUEST_TIMEOUT_MS = 15000;

export async function showDives() {
  getElement("dives-dialog").showModal();
  try {
    const { dives } = await requestJson("api/dives", undefined, REQUEST_TIMEOUT_MS);
    getElement("dives").replaceChildren(...dives.map(createDiveItem));
    setText(getElement("dives-error"), "");
  } catch (error) {
    setText(getElement("dives-error"), `The dives could not be listed: ${error.message}.`);
  }
}

function createDiveItem({ name, size_bytes, is_recording }) {
  const action = is_recording ? createElement("span", "good", "Recording") : createElement("a", "", "Download");
  if (!is_recording) {
    const href = createUrl(`api/dives/${encodeURIComponent(name)}.zip`);
    Object.assign(action, { href, download: "", ariaLabel: `Download ${name}` });
  }
  return createElement("li", "", createElement("strong", "", name), createElement("span", "muted", formatBytes(size_bytes)), action);
}
