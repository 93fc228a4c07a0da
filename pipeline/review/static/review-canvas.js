// The frame canvas with zoom, pan and the detector's candidate boxes.

import { FrameCanvas } from "../shared/frame-canvas.js";
import { isSameSpecies } from "./dom.js";

const MAX_ZOOM = 16;
const WHEEL_ZOOM_RATE = 0.002; // per pixel of scrolling
const MOUSE_CLICK_PX = 6; // small, so that a distant fish can be boxed

export class ReviewCanvas extends FrameCanvas {
  #canvas;
  #frameSize;
  #zoom = 1;
  #center; // in frame pixels
  #pointers = new Map();
  #candidates = [];
  /** The species whose MaxN is being checked. Other tracks are dimmed. */
  focusedSpecies = null;

  constructor(canvas, frameSize, callbacks) {
    super(canvas, { ...callbacks, mouseClickPx: MOUSE_CLICK_PX });
    this.#canvas = canvas;
    this.#frameSize = frameSize;
    this.#center = frameSize.map((length) => length / 2);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * WHEEL_ZOOM_RATE), [event.offsetX, event.offsetY]);
    }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]));
    canvas.addEventListener("pointermove", (event) => this.#movePointer(event));
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
  }

  /** Zooms about `point`, in CSS pixels, or about the canvas's center. */
  zoomBy(factor, point) {
    const canvasCenter = [this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2];
    const previousScale = this.getViewport().scale;
    this.#zoom = Math.min(Math.max(this.#zoom * factor, 1), MAX_ZOOM);
    const scaleRatio = this.getViewport().scale / previousScale;
    this.#panBy((point ?? canvasCenter).map((value, axis) => (value - canvasCenter[axis]) * (1 - scaleRatio)));
  }

  setCandidates(boxes) {
    this.#candidates = boxes;
    this.draw();
  }

  findCandidateAt([pointX, pointY]) {
    return this.#candidates.find(([x, y, w, h]) => pointX >= x && pointX <= x + w && pointY >= y && pointY <= y + h);
  }

  getViewport() {
    const { scale: fitScale } = super.getViewport();
    const scale = fitScale * this.#zoom;
    const [left, top] = [this.#canvas.clientWidth, this.#canvas.clientHeight].map((length, axis) => {
      const excess = length - scale * this.#frameSize[axis];
      return excess >= 0 ? excess / 2 : Math.min(Math.max(length / 2 - scale * this.#center[axis], excess), 0);
    });
    return { scale, left, top };
  }

  formatLabel(track) {
    return track.is_counted ? super.formatLabel(track) : `${track.track_id} not counted`;
  }

  isTrackDimmed(track) {
    return this.focusedSpecies !== null && !isSameSpecies(track.species, this.focusedSpecies);
  }

  drawUnderTracks(context, scale) {
    context.font = "bold 16px system-ui, sans-serif";
    for (const box of this.#candidates) {
      const [x, y, width, height] = box.map((value) => value * scale);
      context.setLineDash([]);
      Object.assign(context, { strokeStyle: "#000", lineWidth: 3 }).strokeRect(x, y, width, height);
      context.strokeText("+", x + 3, y + 14);
      context.setLineDash([2, 3]);
      Object.assign(context, { strokeStyle: "#fff", fillStyle: "#fff", lineWidth: 2 }).strokeRect(x, y, width, height);
      context.fillText("+", x + 3, y + 14);
    }
  }

  #panBy(offset) {
    const { scale } = this.getViewport();
    this.#center = this.#center.map((value, axis) => value - offset[axis] / scale);
    const { left, top } = this.getViewport(); // limited to the frame
    this.#center = [(this.#canvas.clientWidth / 2 - left) / scale, (this.#canvas.clientHeight / 2 - top) / scale];
    this.draw();
  }

  // One pointer pans, unless it is drawing a box. Two pointers zoom.
  #movePointer({ pointerId, offsetX, offsetY }) {
    const previous = this.#pointers.get(pointerId);
    if (!previous) return;
    const other = [...this.#pointers.values()].find((point) => point !== previous);
    this.#pointers.set(pointerId, [offsetX, offsetY]);
    if (other) {
      const getDistance = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      this.zoomBy(getDistance([offsetX, offsetY]) / getDistance(previous), other);
    } else if (!this.canDrawBox) {
      this.#panBy([offsetX - previous[0], offsetY - previous[1]]);
    }
  }
}
