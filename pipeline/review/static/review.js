// The review page: connects its views, and turns clicks and keys into corrections.

import { getTrackColor, requestJson } from "../shared/api.js";
import { getTrackBox } from "../shared/frame-canvas.js";
import { bindKeyboard } from "../shared/keyboard.js";
import { DiveClient, diveIndex, readStorage, requestDive, writeStorage } from "./client.js";
import { CropGrid } from "./crop-grid.js";
import { DiveList } from "./dive-list.js";
import { coalesceCalls, createElement, formatClockTime, getElement, showError, showNotice } from "./dom.js";
import { MaxNPanel, countFish } from "./maxn-panel.js";
import { Player } from "./player.js";
import { ReviewCanvas } from "./review-canvas.js";
import { SpeciesKeys } from "./species-keys.js";
import { drawTimeline } from "./timeline.js";

const ZOOM_STEP = 1.5;
const SUGGESTION_POLL_INTERVAL_MS = 500;
const MODE_HINTS = {
  select: "Click a fish to select it.",
  add: "Click the missed fish, or drag a box around it.",
  fix: "Drag the correct box for this fish.",
  merge: "Go to any frame of the other track, and click it.",
};

let view, overview;
let mode = "select";
let selectedTrack = null; // in the video view, as it was last shown
let candidateFrameIndex = null; // the frame whose candidate boxes are shown
let rangeStart = { frameIndex: 0, isPinned: false };
let uncertainIndex = 0;
let listedActionCount = 30;
let trackIdEpoch, gridRevision, gridTimer; // of the grid's tracks

function showView(name) {
  view = document.body.dataset.view = name;
  for (const other of ["video", "grid", "dives"]) {
    getElement(`${other}-view`).hidden = other !== name;
    getElement(`show-${other}`).ariaPressed = other === name;
  }
}

const { names: diveNames, has_species_list: hasSpeciesList } = await requestJson("api/dives");
const diveList = new DiveList(diveNames);
const initialState = await requestDive("dive").catch(async (error) => {
  showView("dives");
  showError(error);
  diveList.setProgress(diveIndex, { error });
  await diveList.loadOtherDives(() => {});
  return new Promise(() => {}); // the page stays a list of the other dives
});
const client = new DiveClient(initialState, handleStateChange);
const player = new Player(initialState, renderFrame);
const canvas = new ReviewCanvas(getElement("frame"), [initialState.width, initialState.height], { onClick: handleClick, onDrag: handleDrag });
const grid = new CropGrid({ onSelect: updateControls, onOpen: (track) => showTrack(track.frame, track.track_id) });
const speciesKeys = new SpeciesKeys(nameSelection);
const maxnPanel = new MaxNPanel({ getFrame: () => (view === "video" ? player.frame : null), showPeak, onClearFocus: renderFrame, submit: submitCorrection });

const getReference = (track) => ({ frame: track.frame, box: getTrackBox(track), track_id: track.track_id });
const getRange = () => [rangeStart.frameIndex, player.frame.frame].sort((a, b) => a - b);

// An action starts only on a fish that is on screen.
function getSelection() {
  if (view === "grid") return grid.selectedTracks;
  return view === "video" && selectedTrack && selectedTrack.frame === player.frame.frame ? [selectedTrack] : [];
}

// Navigation.

function switchView(name) {
  showView(name);
  if (name !== "dives") writeStorage("view", name);
  if (name !== "video") {
    player.pause();
    maxnPanel.clearFocus();
  }
  setMode("select");
  if (name === "grid") refreshGrid();
}

// Frames that a jump skips were not looked at, so they join a range only if its start is pinned.
function jumpToFrame(frameIndex) {
  if (view !== "video") {
    showView("video");
    setMode("select");
  }
  const arrival = player.seek(frameIndex);
  if (!rangeStart.isPinned) rangeStart.frameIndex = player.targetIndex;
  return arrival;
}

async function showTrack(frameIndex, trackId) {
  player.pause();
  await jumpToFrame(frameIndex);
  if (mode === "select") selectTrack(player.frame.tracks.find((track) => track.track_id === trackId));
}

async function showPeak(frameIndex) {
  await showTrack(frameIndex, null);
  canvas.zoomBy(0); // so that no counted fish is out of view
  candidateFrameIndex = frameIndex;
  refreshCandidates();
}

const refreshCandidates = coalesceCalls(async () => {
  const frameIndex = candidateFrameIndex;
  const boxes = frameIndex === null ? [] : await requestDive(`frames/${frameIndex}/candidates`);
  if (frameIndex !== candidateFrameIndex) return;
  canvas.setCandidates(boxes);
  getElement("frame").dataset.candidateCount = boxes.length;
});

// Rendering.

function renderFrame() {
  const { frame, image } = player;
  if (!frame) return;
  if (candidateFrameIndex !== null && candidateFrameIndex !== frame.frame) {
    candidateFrameIndex = null;
    canvas.setCandidates([]);
  }
  selectedTrack = frame.tracks.find((track) => track.track_id === selectedTrack?.track_id) ?? selectedTrack;
  canvas.focusedSpecies = maxnPanel.focusedSpecies;
  canvas.showFrame({ image, width: client.state.width, height: client.state.height, tracks: frame.tracks });
  canvas.selectTrack(selectedTrack?.track_id);
  getElement("position").value = `${formatClockTime(frame.time_s)} · frame ${frame.frame} · ${countFish(frame, null)} counted`;
  getElement("frame-status").textContent = frame.exclusion_reason && `Not counted: ${frame.exclusion_reason}`;
  getElement("scrub").value = player.targetIndex;
  getElement("telemetry").textContent = frame.telemetry.join(" · ");
  getElement("range").textContent = `The range is frames ${getRange().join(" to ")}.`;
  getElement("frame-tracks").replaceChildren(...frame.tracks.map((track) => {
    const isSelected = track.track_id === selectedTrack?.track_id;
    const button = createElement("button", { ariaPressed: isSelected, onclick: () => selectTrack(track) }, canvas.formatLabel(track));
    button.style.color = getTrackColor(track.track_id);
    return button;
  }));
  maxnPanel.renderSchoolCount(view === "video" ? frame : null);
  updateControls();
}

// A fix or a merge may end in a frame that does not have the selected fish.
function updateControls() {
  const selection = getSelection();
  const isVideo = view === "video";
  for (const id of ["fix", "merge", "split"]) getElement(id).disabled = !(isVideo && selection.length) && id !== mode;
  for (const id of ["add", "play", "step-back", "step-forward", "start-range", "mark-reviewed", "mark-excluded", "mark-transect"]) getElement(id).disabled = !isVideo;
  getElement("delete").disabled = !selection.length;
  getElement("accept").disabled = view !== "grid" || !selection.some((track) => track.suggestion && !track.species);
}

function renderState() {
  const { name, last_frame, warnings, actions, markers } = client.state;
  getElement("name").textContent = getElement("name").title = name;
  getElement("scrub").max = last_frame;
  getElement("warnings").replaceChildren(...warnings.map((text) => createElement("li", {}, text)));
  getElement("actions").replaceChildren(...actions.slice(-listedActionCount).reverse().map((action) => createElement(
    "li",
    {},
    createElement("button", { title: "Go to this correction", onclick: () => showTrack(action.frame, action.track_id) }, action.description),
    createElement("button", { onclick: () => client.removeAction(action.id) }, "Remove"),
  )));
  getElement("show-all-actions").hidden = actions.length <= listedActionCount;
  getElement("markers-panel").hidden = !markers.length;
  getElement("markers").replaceChildren(...markers.map(([frameIndex, timeS, label]) =>
    createElement("button", { onclick: () => jumpToFrame(frameIndex) }, `${formatClockTime(timeS)} ${label}`)));
}

function renderSpecies() {
  const { speciesNames } = diveList;
  speciesKeys.update(speciesNames, diveList.isLoaded);
  if (!hasSpeciesList) getElement("species-names").replaceChildren(...speciesNames.map((name) => new Option(name)));
}

const refreshCompletions = coalesceCalls(async () => {
  const taxa = await requestJson(`api/species?${new URLSearchParams({ text: getElement("species").value })}`);
  getElement("species-names").replaceChildren(...taxa.map(({ name, common_name, family, aphia_id }) =>
    new Option([common_name, family, aphia_id].filter(Boolean).join(" · "), name)));
});

const refreshOverview = coalesceCalls(async () => {
  overview = await requestDive("overview");
  maxnPanel.setRows(overview.maxn_rows);
  diveList.setProgress(diveIndex, overview.progress);
  renderSpecies();
  drawTimeline(client.state, overview);
});

const refreshGrid = coalesceCalls(async () => {
  if (view !== "grid") return;
  const { revision } = client.state;
  const response = await requestDive("tracks");
  if (trackIdEpoch !== response.track_id_epoch) grid.select([]);
  trackIdEpoch = response.track_id_epoch;
  // Late suggestions wait for the selection to end, so that Accept applies those that were seen.
  const isDeferred = gridRevision === revision && grid.selectedTracks.length > 0;
  if (!isDeferred && !(response.is_suggesting && gridRevision === revision)) grid.setTracks(response.tracks);
  gridRevision = revision;
  getElement("suggestion-status").textContent = response.is_suggesting ? "Computing suggestions…" : response.suggestion_error;
  clearTimeout(gridTimer);
  if (response.is_suggesting || isDeferred) gridTimer = setTimeout(refreshGrid, SUGGESTION_POLL_INTERVAL_MS);
});

// In a long dive, tracks.csv is written after the response to a change.
const refreshTracksCsvStatus = coalesceCalls(async () => {
  const showStatus = (textContent, className) => Object.assign(getElement("tracks-csv"), { textContent, className });
  showStatus("Writing tracks.csv…", "muted");
  const errorMessage = await requestDive("tracks-csv").then(
    (response) => response.write_error,
    () => "Finwake stopped before it confirmed tracks.csv; finwake review or finwake report writes it again.",
  );
  showStatus(errorMessage, "bad");
});

async function handleStateChange(previousState) {
  if (previousState.track_id_epoch !== client.state.track_id_epoch) {
    selectedTrack = null;
    if (mode !== "select") setMode("select");
  }
  renderState();
  refreshTracksCsvStatus();
  refreshCandidates();
  await refreshOverview();
  refreshGrid();
  await player.reload();
}

// Corrections.

function setMode(nextMode) {
  mode = nextMode;
  for (const id of ["add", "fix", "merge"]) getElement(id).ariaPressed = id === mode;
  canvas.canDrawBox = mode === "add" || mode === "fix";
  getElement("frame").classList.toggle("drawing", canvas.canDrawBox);
  if (mode !== "select") player.pause();
  updateControls();
  showNotice(view === "video" ? MODE_HINTS[mode] : "");
}

function selectTrack(track) {
  if (mode === "merge" && track) {
    return submitAndDeselect("corrections", { kind: "merge", fish: getReference(selectedTrack), other: getReference(track) });
  }
  if (mode !== "select") return;
  selectedTrack = track ?? null;
  getElement("species").value = track?.species ?? "";
  renderFrame();
}

function handleClick(point) {
  const [track, candidate] = [canvas.findTrackAt(point), canvas.findCandidateAt(point)];
  const isCandidateInFront = candidate && (!track || candidate[2] * candidate[3] < track.w * track.h);
  if (mode === "add") submitDrawing(candidate ? { box: candidate } : { point });
  else if (mode === "select" && isCandidateInFront) submitDrawing({ box: candidate, seconds: 0 });
  else selectTrack(track);
}

function handleDrag(box) {
  submitDrawing({ box, fish: mode === "fix" ? getReference(selectedTrack) : null });
}

function submitDrawing(fields) {
  const seconds = Number(getElement("retrack-seconds").value);
  const drawing = { frame: player.frame.frame, seconds, species: maxnPanel.focusedSpecies ?? "", ...fields };
  return submitAndDeselect("drawings", drawing, { progressText: "Tracking…" });
}

async function submitAndDeselect(path, body, options) {
  setMode("select");
  const previousId = selectedTrack?.track_id;
  if (!(await client.submit(path, body, options))) return;
  if (mode === "select" && selectedTrack?.track_id === previousId) selectTrack(null);
}

function submitCorrection(correction) {
  return client.submit("corrections", correction);
}

/** @param getSpecies Returns a track's new species, or null to delete the track. */
async function editTracks(tracks, getSpecies) {
  const isGrid = view === "grid";
  const edits = [...Map.groupBy(tracks, getSpecies)].map(([species, members]) => ({ species, track_ids: members.map((track) => track.track_id) }));
  const body = { edits, track_id_epoch: isGrid ? trackIdEpoch : player.frame.track_id_epoch, frame: isGrid ? null : player.frame.frame };
  setMode("select");
  if (isGrid) grid.select([]);
  // A repeated key cannot edit the next fish, because it is not selected yet.
  const isSaved = await client.submit("track-edits", body, { canQueue: isGrid || edits[0].species !== null });
  if (isGrid && !isSaved) grid.select(tracks);
}

function nameSelection(species) {
  const selection = getSelection();
  if (selection.length) editTracks(selection, () => species);
  else showNotice("To name a fish, first click it.", "warn");
}

async function labelRange(role, [first, last]) {
  if (!(await submitCorrection({ kind: "stretch", role, first, last }))) return;
  rangeStart = { frameIndex: player.frame.frame, isPinned: false };
  uncertainIndex = 0;
  renderFrame();
}

async function showNextUncertainTrack() {
  const entries = overview?.uncertain_boxes ?? [];
  if (!entries.length) return showNotice("No unreviewed frame has a fish.");
  const index = uncertainIndex++ % entries.length;
  const [frameIndex, trackId] = entries[index];
  await showTrack(frameIndex, trackId);
  if (mode === "select") showNotice(`Least certain ${index + 1} of ${entries.length}: track ${trackId}, confidence ${selectedTrack?.confidence}.`);
}

const createStepHandler = (direction) => (event) =>
  player.seek(player.targetIndex + direction * (event.shiftKey ? Math.ceil(client.state.fps) : 1));
const createModeHandler = (name) => () => setMode(mode === name ? "select" : name);
const clickHandlers = {
  "show-video": () => switchView("video"),
  "show-grid": () => switchView("grid"),
  "show-dives": () => switchView("dives"),
  "next-dive": () => diveList.openNextDive(),
  undo: () => client.undo(),
  redo: () => client.redo(),
  "step-back": createStepHandler(-1),
  "step-forward": createStepHandler(1),
  play: () => (player.isPlaying ? player.pause() : player.play()),
  "zoom-in": () => canvas.zoomBy(ZOOM_STEP),
  "zoom-out": () => canvas.zoomBy(1 / ZOOM_STEP),
  "zoom-reset": () => canvas.zoomBy(0),
  "frame-number": () => getElement("frame-number").focus(),
  "next-uncertain": showNextUncertainTrack,
  add: createModeHandler("add"),
  fix: createModeHandler("fix"),
  merge: createModeHandler("merge"),
  split: () => submitAndDeselect("corrections", { kind: "split", fish: getReference(selectedTrack) }),
  delete: () => editTracks(getSelection(), () => null),
  accept: () => editTracks(getSelection().filter((track) => track.suggestion && !track.species), (track) => track.suggestion.species),
  "count-from"() {
    const [{ frame }, { counted_range: [, last], last_frame }] = [player.frame, client.state];
    labelRange("counted", [frame, last < frame ? last_frame : last]);
  },
  "count-to"() {
    const [{ frame }, [first]] = [player.frame, client.state.counted_range];
    labelRange("counted", [first > frame ? 0 : first, frame]);
  },
  "start-range"() {
    rangeStart = { frameIndex: player.frame.frame, isPinned: true };
    renderFrame();
  },
  "mark-reviewed": () => labelRange("reviewed", getRange()),
  "mark-excluded": () => labelRange("skipped", getRange()),
  "mark-transect": () => labelRange("transect", getRange()),
  "show-all-actions"() {
    listedActionCount = Infinity;
    renderState();
  },
};
for (const [id, handler] of Object.entries(clickHandlers)) getElement(id).onclick = handler;

getElement("scrub").oninput = (event) => jumpToFrame(event.target.valueAsNumber);
getElement("speed").onchange = (event) => event.target.blur();
getElement("seek-form").onsubmit = (event) => {
  event.preventDefault();
  const input = getElement("frame-number");
  if (input.value) jumpToFrame(input.valueAsNumber);
  input.blur();
  event.target.reset();
};
getElement("species-form").onsubmit = (event) => {
  event.preventDefault();
  const input = getElement("species");
  input.blur();
  nameSelection(input.value.trim());
  if (view === "grid") input.value = "";
};
if (hasSpeciesList) getElement("species").oninput = refreshCompletions;
getElement("species").onfocus = () => player.pause(); // so that the fish stays on screen
document.onkeydown = (event) => {
  if (event.key !== "Escape") return;
  const isCancel = document.activeElement.matches("input") || mode !== "select";
  document.activeElement.blur();
  getElement("species").value = getSelection()[0]?.species ?? "";
  setMode("select");
  if (isCancel) return;
  maxnPanel.clearFocus();
  if (view === "grid") grid.select([]);
  else selectTrack(null);
};
// Enter activates a control that was reached with Tab, and is not the shortcut for Accept there.
document.body.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("button, a")) event.stopPropagation();
});
bindKeyboard(getElement("species"), (id, event) => getElement(id).onclick(event));
new ResizeObserver(() => drawTimeline(client.state, overview)).observe(getElement("counts"));

renderState();
switchView(readStorage("view") ?? "video");
await player.seek(0);
await refreshOverview();
refreshTracksCsvStatus();
requestDive("integrity").catch(showError); // takes seconds in a long dive, so it comes last
await diveList.loadOtherDives(renderSpecies);
