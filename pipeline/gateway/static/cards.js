// One card for each track. Its thumbnail is cropped from the preview frames.

import { getTrackColor } from "../shared/api.js";
import { formatDuration, formatPercent, getElement, setText } from "./dom.js";

const THUMBNAIL_MARGIN = 1.25; // relative to the track's box
const THUMBNAIL_INTERVAL_MS = 250;

export class CardList {
  #cards = new Map();
  #lastThumbnailMs = 0;
  #pinnedTrackId = null;
  #callbacks;

  /** `onSelect` and `onRelease` receive a track id. */
  constructor({ onSelect, onRelease }) {
    this.#callbacks = { onSelect, onRelease };
  }

  showTracks(tracks, currentTimeS) {
    const trackIds = new Set(tracks.map((track) => track.track_id));
    for (const [trackId, card] of this.#cards) {
      if (trackIds.has(trackId)) continue;
      card.remove();
      this.#cards.delete(trackId);
    }
    for (const track of tracks) {
      const card = this.#cards.get(track.track_id) ?? this.#addCard(track.track_id);
      const [stateText, severity] = describeState(track, currentTimeS ?? track.last_s);
      card.dataset.state = track.state;
      card.style.order = this.#getRank(track);
      Object.assign(card.querySelector(".state"), { textContent: stateText, className: `state ${severity}` });
      setText(card.querySelector(".species"), describeSpecies(track));
      const confidenceText = track.state === "lost" ? "" : `Confidence ${formatPercent(track.confidence)}`;
      setText(card.querySelector(".detail"), track.is_counted ? confidenceText : "Not counted");
    }
    getElement("no-tracks").hidden = tracks.length > 0;
  }

  selectTrack(selectedTrackId) {
    for (const [trackId, card] of this.#cards) card.classList.toggle("selected", trackId === selectedTrackId);
  }

  /** Keeps this track's card first, and scrolls to it. */
  pinTrack(trackId) {
    this.#pinnedTrackId = trackId;
    getElement("tracks-panel").scrollTop = 0;
  }

  updateThumbnails({ tracks, width }, image) {
    if (performance.now() - this.#lastThumbnailMs < THUMBNAIL_INTERVAL_MS) return;
    this.#lastThumbnailMs = performance.now();
    for (const { track_id, status, x, y, w, h } of tracks) {
      const canvas = this.#cards.get(track_id)?.querySelector("canvas");
      if (!canvas || status !== "seen") continue;
      const scale = THUMBNAIL_MARGIN * Math.max(w / canvas.width, h / canvas.height);
      const [cropWidth, cropHeight] = [scale * canvas.width, scale * canvas.height];
      const crop = [x + (w - cropWidth) / 2, y + (h - cropHeight) / 2, cropWidth, cropHeight];
      const context = canvas.getContext("2d");
      context.reset();
      context.drawImage(image, ...crop.map((value) => (value * image.width) / width), 0, 0, canvas.width, canvas.height);
    }
  }

  #getRank({ track_id, state, is_selected }) {
    if (track_id === this.#pinnedTrackId) return 0;
    if (state === "lost") return 3;
    return is_selected ? 1 : 2;
  }

  #addCard(trackId) {
    const card = getElement("card-template").content.firstElementChild.cloneNode(true);
    card.style.setProperty("--track-color", getTrackColor(trackId));
    card.querySelector("strong").textContent = `Fish ${trackId}`;
    const button = card.querySelector("button");
    button.ariaLabel = `Release fish ${trackId}`;
    card.onclick = ({ target }) => (target === button ? this.#callbacks.onRelease : this.#callbacks.onSelect)(trackId);
    this.#cards.set(trackId, card);
    getElement("cards").append(card);
    this.#lastThumbnailMs = 0;
    return card;
  }
}

function describeSpecies({ species, predicted_species, species_probability }) {
  if (species || !predicted_species) return species;
  return species_probability ? `${predicted_species}? ${formatPercent(species_probability)}` : "Unknown species";
}

function describeState({ state, found_s, last_s }, currentTimeS) {
  if (state === "lost") return [`Lost ${Math.ceil(currentTimeS - last_s)} s ago`, "bad"];
  if (state === "predicted") return ["Hidden", "warn"];
  return [`Tracked for ${formatDuration(last_s - found_s)}`, "good"];
}
