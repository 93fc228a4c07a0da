// The console's entry point: sends the pilot's commands, and polls the status.

import { requestJson } from "../shared/api.js";
import { bindKeyboard } from "../shared/keyboard.js";
import { CardList } from "./cards.js";
import { initializeDisplay } from "./display.js";
import { showDives } from "./dives.js";
import { formatDuration, getElement, setText } from "./dom.js";
import { LiveCanvas } from "./live-canvas.js";
import { showOffline, showStatus } from "./panels.js";
import { streamPreviews } from "./preview-stream.js";

const FROZEN_TIMEOUT_MS = 650; // longer than the frame interval of the slowest camera
const STATUS_INTERVAL_MS = 400;
const STATUS_TIMEOUT_MS = 2500;
const COMMAND_TIMEOUT_MS = 25000; // longer than the server's own, whose error is more specific
const TOAST_DURATION_MS = 3500;
const UNDO_PERIOD_MS = 5000;

let isEnhanced = false;
let isTokenRejected = false;
let selectedTrackId = null; // in this console only
let lastFrameMs = null;
let lastStatusMs = performance.now();
let releaseAllDeadlineMs = null;
let videoError = "";
let toastTimeoutId;

const canvas = new LiveCanvas(getElement("video"), {
  onClick: (point) => startTrack({ point: point.map(Math.round) }),
  onDrag: (box) => startTrack({ box: box.map(Math.round) }),
});
const cards = new CardList({ onSelect: selectTrack, onRelease: releaseTrack });

const isFrozen = () => lastFrameMs === null || performance.now() - lastFrameMs > FROZEN_TIMEOUT_MS;

function showToast(text, severity) {
  Object.assign(getElement("toast"), { textContent: text, className: severity, hidden: false });
  clearTimeout(toastTimeoutId);
  toastTimeoutId = setTimeout(() => (getElement("toast").hidden = true), TOAST_DURATION_MS);
}

// `onSuccess` receives the response, and returns the text of the toast.
async function sendCommand(name, body, failureText, onSuccess) {
  try {
    showToast(onSuccess(await requestJson(`api/${name}`, body, COMMAND_TIMEOUT_MS)), "good");
  } catch (error) {
    showToast(`${failureText}: ${error.message}.`, "bad");
  }
}

function selectTrack(trackId) {
  selectedTrackId = trackId;
  canvas.selectTrack(trackId);
  cards.selectTrack(trackId);
}

async function startTrack(prompt) {
  const body = { ...prompt, frame: canvas.header.frame };
  if (releaseAllDeadlineMs !== null) await releaseAllTracks(); // or it would include the new track
  await sendCommand("follow", body, "Could not track that fish", ({ track_id }) => {
    selectTrack(track_id);
    cards.pinTrack(track_id);
    return `Tracking fish ${track_id}`;
  });
}

function releaseTrack(trackId) {
  if (trackId === null) return showToast("Click a fish or its card first.", "warn");
  sendCommand("release", { track_id: trackId }, "Nothing was released", () => {
    if (trackId === selectedTrackId) selectTrack(null);
    return `Released fish ${trackId}`;
  });
}

// A released fish swims on untracked, so undo is a delay before the command, not its reversal.
function setReleaseAllDeadline(deadlineMs) {
  releaseAllDeadlineMs = deadlineMs;
  getElement("pending-release").hidden = deadlineMs === null;
}

function releaseAllTracks() {
  setReleaseAllDeadline(null);
  return sendCommand("release", {}, "Nothing was released", () => {
    selectTrack(null);
    return "Released all fish";
  });
}

function addMarker() {
  const labelField = getElement("label");
  const body = { label: labelField.value, frame: isFrozen() ? undefined : canvas.header.frame };
  sendCommand("mark", body, "The mark was not saved", ({ time_s }) => {
    if (labelField.value === body.label) {
      labelField.value = "";
      labelField.blur();
    }
    return `Marked at ${formatDuration(time_s)}`;
  });
}

function showPreview(header, image) {
  lastFrameMs = performance.now() - 1000 * header.age_s;
  cards.updateThumbnails(header, image);
  canvas.showPreview(header, image);
  setText(getElement("frame-time"), `${formatDuration(header.time_s)} · frame ${header.frame}`);
}

// These use the page's own clock, so that a dead server or network also shows as frozen.
function checkDeadlines() {
  const nowMs = performance.now();
  const isOffline = isTokenRejected || nowMs - lastStatusMs > STATUS_TIMEOUT_MS;
  const overlay = getElement("frozen");
  overlay.hidden = !isFrozen();
  setText(overlay.firstChild, lastFrameMs === null ? "NO VIDEO" : `FROZEN ${Math.round((nowMs - lastFrameMs) / 1000)} s`);
  setText(overlay.lastChild, isOffline ? "" : videoError);
  if (isOffline) showOffline(isTokenRejected);
  if (releaseAllDeadlineMs === null) return;
  const remainingS = Math.ceil((releaseAllDeadlineMs - nowMs) / 1000);
  if (remainingS > 0) setText(getElement("pending-release").firstChild, `Releasing all fish in ${remainingS} s`);
  else releaseAllTracks();
}

async function updateStatus() {
  const status = await requestJson("api/status", undefined, STATUS_TIMEOUT_MS).catch((error) => {
    isTokenRejected = error.status === 401;
  });
  if (!status) return;
  [lastStatusMs, isTokenRejected, videoError] = [performance.now(), false, status.links.video?.advice ?? ""];
  cards.showTracks(status.fish, status.time_s);
  cards.selectTrack(selectedTrackId);
  showStatus(status);
}

const actions = {
  enhance: () => (getElement("enhance").ariaPressed = isEnhanced = !isEnhanced),
  release: () => releaseTrack(selectedTrackId),
  "release-all": () => setReleaseAllDeadline(releaseAllDeadlineMs ?? performance.now() + UNDO_PERIOD_MS),
  undo: () => setReleaseAllDeadline(null),
  mark: addMarker,
  "show-dives": showDives,
};
for (const [id, action] of Object.entries(actions)) getElement(id).addEventListener("click", action);
bindKeyboard(getElement("label"), (id) => actions[id]());
getElement("label").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.repeat && !event.isComposing) addMarker();
});

initializeDisplay();
streamPreviews(() => isEnhanced, showPreview);
setInterval(checkDeadlines, 100);
for (;;) {
  await updateStatus();
  await new Promise((resolve) => setTimeout(resolve, STATUS_INTERVAL_MS));
}
