// Draws the fish count over the dive, with a time axis, frame ranges and markers.

import { formatClockTime, getElement } from "./dom.js";

const AXIS_HEIGHT_PX = 16;
const BAND_HEIGHT_PX = 5;
const MIN_TICK_SPACING_PX = 90;
const TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const EXCLUDED_COLOR = "#6b3a40cc";

export function drawTimeline(state, overview) {
  const canvas = getElement("counts");
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const setColor = (name) => (context.fillStyle = style.getPropertyValue(`--${name}`));
  const plotHeight = height - AXIS_HEIGHT_PX;
  const getX = (frameIndex) => frameIndex * width / (state.last_frame + 1);
  function fillRange(first, last, top, rangeHeight) {
    const [left, right] = [first, last + 1].map((frameIndex) => Math.round(getX(frameIndex)));
    if (last >= first) context.fillRect(left, top, Math.max(right - left, 1), rangeHeight);
  }
  const getRanges = (role) => state.range_labels.filter((label) => label.role === role);

  const { counts = [], frames_per_column: columnFrames } = overview ?? {};
  const maxCount = Math.max(1, ...counts);
  const barBottom = plotHeight - BAND_HEIGHT_PX;
  const heightPerFish = (barBottom - BAND_HEIGHT_PX) / maxCount;
  setColor("accent");
  counts.forEach((count, column) => fillRange(column * columnFrames, (column + 1) * columnFrames - 1, barBottom, -heightPerFish * count));
  setColor("good");
  for (const { first, last } of getRanges("reviewed")) fillRange(first, last, barBottom + 1, BAND_HEIGHT_PX - 1);
  context.fillStyle = EXCLUDED_COLOR;
  fillRange(0, state.counted_range[0] - 1, 0, plotHeight);
  fillRange(state.counted_range[1] + 1, state.last_frame, 0, plotHeight);
  for (const { first, last } of getRanges("skipped")) fillRange(first, last, 0, plotHeight);
  setColor("warn");
  for (const [frameIndex] of state.markers) context.fillRect(getX(frameIndex) - 1, 0, 3, 2 * BAND_HEIGHT_PX);

  if (!overview) return;
  getElement("count-legend").textContent = `Fish in view, 0 to ${maxCount}`;
  setColor("muted");
  context.font = "11px system-ui, sans-serif";
  const timesS = overview.times_s; // of each column, since frames may not be evenly spaced
  const minStepS = timesS.at(-1) * MIN_TICK_SPACING_PX / width;
  const stepS = TICK_STEPS_S.find((step) => step >= minStepS) ?? minStepS;
  for (let timeS = 0, labelEndX = -1; timeS <= timesS.at(-1); timeS += stepS) {
    const column = timesS.findLastIndex((columnTimeS) => columnTimeS <= timeS);
    const fraction = (timeS - timesS[column]) / (timesS[column + 1] - timesS[column]) || 0;
    const [x, label] = [getX((Math.max(column, 0) + fraction) * columnFrames), formatClockTime(timeS, 0)];
    if (x <= labelEndX || x + context.measureText(label).width + 4 > width) continue;
    labelEndX = x + context.measureText(label).width + 8;
    context.fillRect(x, plotHeight, 1, 6);
    context.fillText(label, x + 4, height - 4);
  }
}
