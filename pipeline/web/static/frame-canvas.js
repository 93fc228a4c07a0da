// Draws a video frame with its tracks, and converts pointer gestures to frame coordinates.

import { getTrackColor } from "./api.js";

// In CSS pixels. A gesture shorter than `click` is a click. A longer one is a box, unless it is
// thinner than `minBoxSide`, as a swipe is. A finger slides further than a mouse does.
const MOUSE_THRESHOLDS_PX = { click: 14, minBoxSide: 4 };
const TOUCH_THRESHOLDS_PX = { click: 32, minBoxSide: 14 };
const LABEL_HEIGHT_PX = 19;
const MAX_LABEL_OFFSET = 3; // in label heights from the box
const DIMMED_OPACITY = 0.45;
const SELECTION_MARGIN_PX = 6;
const OUTLINE_WIDTH_PX = 1.5; // black, so that a box is visible on any background

export const getTrackBox = ({ x, y, w, h }) => [x, y, w, h];

/** Subclasses may override `formatLabel`, `isTrackDimmed`, `drawUnderTracks` and `getViewport`. */
export class FrameCanvas {
  #canvas;
  #callbacks;
  #mouseThresholdsPx;
  #frame = null;
  #selectedTrackId = null;
  #gesture = null;
  /** While this is false, a drag draws no box. */
  canDrawBox = true;

  /**
   * @param options.onClick Receives the point [x, y], in frame pixels.
   * @param options.onDrag Receives the box [x, y, w, h], in frame pixels.
   * @param options.mouseClickPx Lower it to draw smaller boxes; more clicks then become boxes.
   */
  constructor(canvas, { onClick, onDrag, mouseClickPx = MOUSE_THRESHOLDS_PX.click }) {
    this.#canvas = canvas;
    this.#callbacks = { onClick, onDrag };
    this.#mouseThresholdsPx = { ...MOUSE_THRESHOLDS_PX, click: mouseClickPx };
    new ResizeObserver(() => this.draw()).observe(canvas);
    // On the window, because the second finger of a pinch may land outside the canvas.
    addEventListener("pointerdown", (event) => this.#startGesture(event));
    canvas.onpointermove = (event) => this.#updateGesture(event);
    canvas.onpointerup = (event) => this.#finishGesture(event);
    canvas.onpointercancel = () => this.#cancelGesture();
  }

  /** The `performance.now()` at which the current gesture began, or null. */
  get gestureStartMs() {
    return this.#gesture?.startMs ?? null;
  }

  /** `width`, `height` and `tracks` are in frame pixels; `image` may have a lower resolution. */
  showFrame({ image, width, height, tracks }) {
    this.#frame = { image, width, height, tracks };
    this.draw();
  }

  selectTrack(trackId) {
    this.#selectedTrackId = trackId;
    this.draw();
  }

  /** Returns the smallest track at a point, so that one in front of a larger one can be selected. */
  findTrackAt([pointX, pointY]) {
    const containsPoint = ({ x, y, w, h }) => pointX >= x && pointX <= x + w && pointY >= y && pointY <= y + h;
    return this.#frame?.tracks.filter(containsPoint).sort((a, b) => a.w * a.h - b.w * b.h)[0];
  }

  formatLabel(track) {
    return `${track.track_id}${track.status === "seen" ? "" : "?"} ${track.species ?? ""}`.trim();
  }

  isTrackDimmed(track) {
    return false;
  }

  /** The origin of `context` is the frame's, and `scale` converts frame pixels to its units. */
  drawUnderTracks(context, scale) {}

  #startGesture(event) {
    if (!event.isPrimary) return this.#cancelGesture();
    if (event.target !== this.#canvas || event.button || !this.#frame) return;
    this.#canvas.setPointerCapture(event.pointerId);
    const start = this.#getFramePoint(event);
    const thresholdsPx = event.pointerType === "mouse" ? this.#mouseThresholdsPx : TOUCH_THRESHOLDS_PX;
    this.#gesture = { pointerId: event.pointerId, startMs: performance.now(), start, thresholdsPx, isClick: true, box: null };
  }

  #updateGesture(event) {
    const gesture = this.#gesture;
    if (gesture?.pointerId !== event.pointerId) return;
    const [[startX, startY], [x, y]] = [gesture.start, this.#getFramePoint(event)];
    const size = [Math.abs(x - startX), Math.abs(y - startY)];
    const screenSize = size.map((length) => length * this.getViewport().scale);
    gesture.isClick = Math.max(...screenSize) < gesture.thresholdsPx.click;
    const isBox = this.canDrawBox && !gesture.isClick && Math.min(...screenSize) >= gesture.thresholdsPx.minBoxSide;
    gesture.box = isBox ? [Math.min(x, startX), Math.min(y, startY), ...size] : null;
    this.draw();
  }

  #finishGesture(event) {
    if (this.#gesture?.pointerId !== event.pointerId) return;
    this.#updateGesture(event);
    const { start, isClick, box } = this.#gesture;
    this.#cancelGesture();
    const isInFrame = start[0] >= 0 && start[1] >= 0 && start[0] <= this.#frame.width && start[1] <= this.#frame.height;
    if (box) this.#callbacks.onDrag(box);
    else if (isClick && isInFrame) this.#callbacks.onClick(start);
  }

  #cancelGesture() {
    this.#gesture = null;
    this.draw();
  }

  // The frame's scale and offset in the canvas, in CSS pixels.
  getViewport() {
    const [{ clientWidth, clientHeight }, { width, height }] = [this.#canvas, this.#frame];
    const scale = Math.min(clientWidth / width, clientHeight / height);
    return { scale, left: (clientWidth - scale * width) / 2, top: (clientHeight - scale * height) / 2 };
  }

  #getFramePoint({ clientX, clientY }) {
    const { scale, left, top } = this.getViewport();
    const bounds = this.#canvas.getBoundingClientRect();
    return [(clientX - bounds.x - left) / scale, (clientY - bounds.y - top) / scale];
  }

  draw() {
    if (!this.#frame) return;
    const [canvas, frame] = [this.#canvas, this.#frame];
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    const { scale, left, top } = this.getViewport();
    const scaleBox = (box) => box.map((value) => value * scale);
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(left, top);
    context.drawImage(frame.image, ...scaleBox([0, 0, frame.width, frame.height]));
    context.save();
    this.drawUnderTracks(context, scale);
    context.restore();
    // The selected track is first, so that its label gets the best position.
    const getRank = (track) => (track.track_id === this.#selectedTrackId ? 0 : this.isTrackDimmed(track) ? 2 : 1);
    const tracks = frame.tracks.toSorted((a, b) => getRank(a) - getRank(b));
    for (const track of tracks.toReversed()) this.#drawBox(context, track, scaleBox(getTrackBox(track)));
    const [visibleArea, labelBoxes] = [[-left, -top, canvas.clientWidth, canvas.clientHeight], []];
    for (const track of tracks) this.#drawLabel(context, track, scaleBox(getTrackBox(track)), visibleArea, labelBoxes);
    context.globalAlpha = 1;
    if (this.#gesture?.box) drawOutlinedBox(context, scaleBox(this.#gesture.box), "#fff", 2, []);
  }

  #setOpacity(context, track) {
    context.globalAlpha = this.isTrackDimmed(track) && track.track_id !== this.#selectedTrackId ? DIMMED_OPACITY : 1;
  }

  #drawBox(context, track, box) {
    const isSelected = track.track_id === this.#selectedTrackId;
    this.#setOpacity(context, track);
    drawOutlinedBox(context, box, getTrackColor(track.track_id), isSelected ? 5 : 2, track.status === "seen" ? [] : [7, 6]);
    if (!isSelected) return;
    const [x, y, width, height] = box;
    const margin = SELECTION_MARGIN_PX;
    drawOutlinedBox(context, [x - margin, y - margin, width + 2 * margin, height + 2 * margin], "#fff", 2, []);
  }

  // Draws the label where it covers none of `labelBoxes`: in full, or else only the id, or not at all.
  #drawLabel(context, track, box, visibleArea, labelBoxes) {
    if (!isIntersecting(box, visibleArea)) return;
    context.font = "bold 14px system-ui, sans-serif";
    const isShort = this.isTrackDimmed(track) && track.track_id !== this.#selectedTrackId;
    for (const label of [this.formatLabel(track), String(track.track_id)].slice(isShort ? 1 : 0)) {
      const labelBox = findLabelBox(box, context.measureText(label).width + 10, visibleArea, labelBoxes);
      if (!labelBox) continue;
      labelBoxes.push(labelBox);
      this.#setOpacity(context, track);
      Object.assign(context, { fillStyle: getTrackColor(track.track_id), strokeStyle: "#000", lineWidth: 2 * OUTLINE_WIDTH_PX });
      context.strokeRect(...labelBox);
      context.fillRect(...labelBox);
      context.fillStyle = "#000";
      context.fillText(label, labelBox[0] + 5, labelBox[1] + 14);
      return;
    }
  }
}

const isIntersecting = (a, b) => [0, 1].every((axis) => a[axis] < b[axis] + b[axis + 2] && b[axis] < a[axis] + a[axis + 2]);

/** Returns the nearest free position above or below `box`, inside `area`, or undefined. */
function findLabelBox([x, y, , height], labelWidth, [areaLeft, areaTop, areaWidth, areaHeight], occupiedBoxes) {
  const clamp = (value, min, max) => Math.max(Math.min(value, max), min);
  const left = clamp(x - 1, areaLeft, areaLeft + areaWidth - labelWidth);
  const offsets = Array.from({ length: MAX_LABEL_OFFSET }, (_, index) => index * (LABEL_HEIGHT_PX + 1));
  return offsets
    .flatMap((offset) => [y - LABEL_HEIGHT_PX - offset, y + height + offset])
    .map((top) => [left, clamp(top, areaTop, areaTop + areaHeight - LABEL_HEIGHT_PX), labelWidth, LABEL_HEIGHT_PX])
    .find((candidate) => !occupiedBoxes.some((occupied) => isIntersecting(candidate, occupied)));
}

function drawOutlinedBox(context, box, color, lineWidth, dashPattern) {
  context.setLineDash(dashPattern);
  Object.assign(context, { strokeStyle: "#000", lineWidth: lineWidth + 2 * OUTLINE_WIDTH_PX }).strokeRect(...box);
  Object.assign(context, { strokeStyle: color, lineWidth }).strokeRect(...box);
  context.setLineDash([]);
}
