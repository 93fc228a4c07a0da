// The grid of crops: one for each track, grouped by species or by suggestion.

import { requestImage } from "./client.js";
import { createElement, getElement } from "./dom.js";

const BLOCK_SIZE = 120; // crops that the browser lays out together; off-screen blocks are skipped
const MAX_CONCURRENT_LOADS = 2; // more would delay the page's other requests
const HOVER_DELAY_MS = 150;
const [CELL_WIDTH_PX, CELL_HEIGHT_PX, CELL_GAP_PX] = [140, 105, 6]; // as in review.css
const CROP_ASPECT_RATIO = CELL_WIDTH_PX / CELL_HEIGHT_PX;
const ORDERINGS = {
  similarity: (a, b) => a.similarity_rank - b.similarity_rank || a.frame - b.frame,
  uncertainty: (a, b) => a.certainty - b.certainty,
  time: (a, b) => a.frame - b.frame,
};

// Groups that need a decision come first.
function getGroup({ species, suggestion, is_counted }) {
  if (species) return { rank: 3, title: species };
  const title = suggestion ? `Suggested: ${suggestion.label}` : "Unnamed";
  return is_counted ? { rank: suggestion ? 0 : 1, title } : { rank: 2, title: `${title} (not counted unless named)` };
}

export class CropGrid {
  #element = getElement("grid");
  #tracks = []; // in display order
  #cells = new Map(); // by `crop_key`, which changes when a track's boxes do
  #selectedIds = new Set();
  #anchorId = null; // where a range selection starts
  #unloadedCells = new Set(); // on screen
  #activeLoadCount = 0;
  #callbacks;
  #observer = new IntersectionObserver((entries) => this.#updateVisibility(entries), { root: this.#element, rootMargin: "200px" });

  /** @param callbacks `onSelect()`, and `onOpen(track)` for a double click. */
  constructor(callbacks) {
    this.#callbacks = callbacks;
    getElement("grid-order").onchange = (event) => {
      event.target.blur();
      this.setTracks(this.#tracks);
    };
    addEventListener("resize", () => this.#element.clientWidth && this.setTracks(this.#tracks));
  }

  get selectedTracks() {
    return this.#tracks.filter((track) => this.#selectedIds.has(track.track_id));
  }

  setTracks(tracks) {
    const sortedTracks = tracks.toSorted(ORDERINGS[getElement("grid-order").value]);
    const groups = [...Map.groupBy(sortedTracks, (track) => JSON.stringify(getGroup(track))).values()]
      .map((members) => ({ ...getGroup(members[0]), members }))
      .sort((a, b) => a.rank - b.rank || a.title.localeCompare(b.title));
    this.#tracks = groups.flatMap((group) => group.members);
    const staleCells = this.#cells;
    this.#cells = new Map(tracks.map((track) => [track.crop_key, staleCells.get(track.crop_key) ?? this.#createCell()]));
    for (const [key, cell] of staleCells) if (!this.#cells.has(key)) this.#disposeCell(cell);
    const { scrollTop } = this.#element;
    this.#element.replaceChildren(...groups.map((group) => this.#renderGroup(group)));
    if (!groups.length) this.#element.append(createElement("p", { className: "muted" }, "This dive has no tracks."));
    this.#element.scrollTop = scrollTop;
    this.select(this.selectedTracks);
  }

  select(tracks) {
    this.#selectedIds = new Set(tracks.map((track) => track.track_id));
    for (const cell of this.#cells.values()) {
      const isSelected = String(this.#selectedIds.has(cell.track.track_id));
      if (cell.ariaSelected !== isSelected) cell.ariaSelected = isSelected;
    }
    getElement("grid-status").textContent = tracks.length
      ? `${tracks.length} of ${this.#tracks.length} selected`
      : "Click crops to select them, or Shift-click for a range. Double-click opens the video.";
    this.#callbacks.onSelect();
  }

  #renderGroup({ title, members }) {
    const toggleGroup = () => this.select(members.every((track) => this.#selectedIds.has(track.track_id)) ? [] : members);
    const header = createElement("div", { className: "group-header row" },
      createElement("h3", {}, title), createElement("button", { onclick: toggleGroup }, `Select ${members.length}`));
    const section = createElement("section", { className: "group" }, header);
    const columnCount = Math.max(Math.floor((this.#element.clientWidth + CELL_GAP_PX) / (CELL_WIDTH_PX + CELL_GAP_PX)), 1);
    const blockSize = columnCount * Math.ceil(BLOCK_SIZE / columnCount);
    for (let start = 0; start < members.length; start += blockSize) {
      const cells = members.slice(start, start + blockSize).map((track) => this.#updateCell(track));
      const block = createElement("div", { className: "crop-block", role: "listbox", ariaMultiSelectable: true }, ...cells);
      block.style.containIntrinsicHeight = `${(CELL_HEIGHT_PX + CELL_GAP_PX) * Math.ceil(cells.length / columnCount) - CELL_GAP_PX}px`;
      section.append(block);
    }
    return section;
  }

  #updateCell(track) {
    const cell = this.#cells.get(track.crop_key);
    const label = `${track.track_id}${track.suggestion && !track.species ? ` · ${Math.round(100 * track.certainty)}%` : ""}`;
    if (cell.firstChild.textContent !== label) cell.firstChild.textContent = label;
    return Object.assign(cell, { track });
  }

  #createCell() {
    const cell = createElement("div", { className: "crop", role: "option" }, createElement("span"));
    cell.onclick = (event) => this.#handleClick(cell.track, event);
    cell.ondblclick = () => this.#callbacks.onOpen(cell.track);
    cell.onpointerenter = () => (cell.hoverTimer = setTimeout(() => this.#playSequence(cell), HOVER_DELAY_MS));
    cell.onpointerleave = () => {
      clearTimeout(cell.hoverTimer);
      cell.querySelector(".sequence")?.remove();
    };
    this.#observer.observe(cell);
    return cell;
  }

  #disposeCell(cell) {
    this.#observer.unobserve(cell);
    this.#unloadedCells.delete(cell);
  }

  #handleClick(track, { shiftKey }) {
    const [anchorIndex, index] = [this.#anchorId, track.track_id].map((id) => this.#tracks.findIndex((other) => other.track_id === id));
    if (shiftKey && anchorIndex >= 0) {
      const range = this.#tracks.slice(Math.min(anchorIndex, index), Math.max(anchorIndex, index) + 1);
      for (const member of range) this.#selectedIds.add(member.track_id);
    } else if (!this.#selectedIds.delete(track.track_id)) {
      this.#selectedIds.add(track.track_id);
    }
    this.#anchorId = track.track_id;
    this.select(this.selectedTracks);
  }

  #updateVisibility(entries) {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting && !target.isLoadStarted) this.#unloadedCells.add(target);
      else this.#unloadedCells.delete(target);
    }
    while (this.#unloadedCells.size && this.#activeLoadCount < MAX_CONCURRENT_LOADS) this.#loadVisibleCrops();
  }

  async #loadVisibleCrops() {
    this.#activeLoadCount++;
    for (const cell of this.#unloadedCells) {
      this.#disposeCell(cell);
      cell.isLoadStarted = true;
      try {
        cell.append(await loadImage(`tracks/${cell.track.track_id}/crop`));
      } catch (error) {
        cell.title = error.message;
      }
    }
    this.#activeLoadCount--;
  }

  // The sequence is one image with the crops side by side.
  async #playSequence(cell) {
    const timer = cell.hoverTimer;
    const image = await loadImage(`tracks/${cell.track.track_id}/sequence`).catch(() => null);
    if (!image || timer !== cell.hoverTimer || !cell.matches(":hover")) return;
    image.className = "sequence";
    image.style.animationTimingFunction = `steps(${Math.round(image.naturalWidth / image.naturalHeight / CROP_ASPECT_RATIO)})`;
    cell.append(image);
  }
}

async function loadImage(path) {
  const image = createElement("img", { alt: "", src: URL.createObjectURL(await requestImage(path)) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}
