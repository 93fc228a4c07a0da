// The live video: adds trails, and holds the frame during a gesture so that a fish can be boxed.

import { getTrackColor } from "../shared/api.js";
import { FrameCanvas } from "../shared/frame-canvas.js";

const TRAIL_DURATION_S = 1.5;
const MAX_HOLD_MS = 3000; // the server accepts commands for the frames of the last 4 s

// A pose maps background to frame coordinates. Trails use the former, so a pan does not bend them.
const transformToFrame = ([a, b, c, d], x, y) => [a * x - b * y + c, b * x + a * y + d];
function transformToBackground([a, b, c, d], x, y) {
  const determinant = a * a + b * b;
  return [(a * (x - c) + b * (y - d)) / determinant, (a * (y - d) - b * (x - c)) / determinant];
}

export class LiveCanvas extends FrameCanvas {
  /** The header of the frame on screen, or null. */
  header = null;
  #canvas;
  #image;
  #trails = new Map();

  constructor(canvas, options) {
    super(canvas, options);
    this.#canvas = canvas;
  }

  /** Takes ownership of the ImageBitmap `image`. */
  showPreview(header, image) {
    this.#extendTrails(header);
    if (this.gestureStartMs !== null && performance.now() - this.gestureStartMs < MAX_HOLD_MS) return image.close();
    this.#image?.close();
    [this.header, this.#image] = [header, image];
    this.#canvas.dataset.frame = header.frame;
    this.showFrame({ ...header, image });
  }

  drawUnderTracks(context, scale) {
    Object.assign(context, { lineWidth: 2, globalAlpha: 0.8, lineJoin: "round" });
    for (const { track_id } of this.header.tracks) {
      context.strokeStyle = getTrackColor(track_id);
      context.beginPath();
      for (const { point, timeS } of this.#trails.get(track_id) ?? []) {
        if (timeS > this.header.time_s) break;
        context.lineTo(...transformToFrame(this.header.pose, ...point).map((value) => value * scale));
      }
      context.stroke();
    }
  }

  #extendTrails({ tracks, pose, time_s: timeS }) {
    const previousTrails = this.#trails;
    this.#trails = new Map();
    for (const { track_id, x, y, w, h } of tracks) {
      const samples = (previousTrails.get(track_id) ?? []).filter((sample) => timeS - sample.timeS < TRAIL_DURATION_S);
      const point = transformToBackground(pose, x + w / 2, y + h / 2);
      this.#trails.set(track_id, [...samples, { timeS, point }]);
    }
  }
}
