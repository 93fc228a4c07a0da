// DOM and text helpers. Every value from the server is inserted as text, never as HTML.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** Hides the element if `text` is empty. Unchanged text is left alone, or a screen reader would repeat it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

/** Returns "M:SS" or "H:MM:SS". */
export function formatDuration(durationS) {
  const [hours, minutes, seconds] = [durationS / 3600, (durationS / 60) % 60, durationS % 60].map(Math.floor);
  const pad = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${pad(minutes)}:${pad(seconds)}` : `${minutes}:${pad(seconds)}`;
}

/** A value that rounds to zero has no minus sign. */
export function formatNumber(value, digits) {
  const digitOptions = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value.toLocaleString("en", { ...digitOptions, signDisplay: "negative", useGrouping: false });
}

export const formatPercent = (fraction) => `${formatNumber(100 * fraction, 0)}%`;

export function formatBytes(byteCount) {
  return byteCount < 1e9 ? `${Math.ceil(byteCount / 1e6)} MB` : `${formatNumber(byteCount / 1e9, 1)} GB`;
}
