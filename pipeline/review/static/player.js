// Seeks, steps and plays through the dive's frames.

import { requestDive, requestImage } from "./client.js";
import { coalesceCalls, getElement } from "./dom.js";

const MAX_PLAYBACK_STEP = 20; // in frames; a slow machine skips frames to keep the speed

export class Player {
  frame = null;
  image = null;
  targetIndex = 0;
  #lastIndex;
  #fps;
  #onFrame;
  #playback = null;
  /** Loads the target frame again. One frame loads at a time, and then the latest requested. */
  reload = coalesceCalls(() => this.#loadFrame());

  constructor({ last_frame, fps }, onFrame) {
    [this.#lastIndex, this.#fps, this.#onFrame] = [last_frame, fps, onFrame];
  }

  get isPlaying() {
    return this.#playback !== null;
  }

  seek(index) {
    this.targetIndex = Math.min(Math.max(Math.round(index), 0), this.#lastIndex);
    return this.reload();
  }

  pause() {
    this.#playback = null;
    getElement("play").ariaPressed = false;
  }

  async play() {
    const playback = (this.#playback = Symbol());
    getElement("play").ariaPressed = true;
    let dueMs = performance.now();
    while (playback === this.#playback && this.targetIndex < this.#lastIndex) {
      const intervalMs = 1000 / (this.#fps * getElement("speed").value);
      const lateFrames = Math.max(Math.floor((performance.now() - dueMs) / intervalMs), 0);
      dueMs += (lateFrames + 1) * intervalMs;
      await this.seek(this.targetIndex + Math.min(lateFrames + 1, MAX_PLAYBACK_STEP));
      await new Promise((resolve) => setTimeout(resolve, dueMs - performance.now()));
    }
    if (playback === this.#playback) this.pause();
  }

  async #loadFrame() {
    const index = this.targetIndex;
    try {
      const frame = await requestDive(`frames/${index}${index < this.frame?.frame ? "?backward" : ""}`);
      if (frame.frame !== this.frame?.frame) {
        this.image = await createImageBitmap(await requestImage(`frames/${frame.frame}/image`));
      }
      this.frame = frame;
      if (index === this.targetIndex) this.targetIndex = frame.frame; // a live run may have dropped `index`
    } catch (error) {
      this.pause();
      throw error;
    }
    this.#onFrame();
  }
}
