// Helpers that the review page's modules share.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function showNotice(text, className = "muted") {
  Object.assign(getElement("notice"), { textContent: text, className });
}

export const formatError = ({ message }) => `${message[0].toUpperCase()}${message.slice(1).replace(/\.$/, "")}.`;
export const showError = (error) => showNotice(formatError(error), "bad");

export const isSameSpecies = (first, second) => first.normalize("NFKC").toLowerCase() === second.normalize("NFKC").toLowerCase();

export function formatClockTime(timeS, decimals = 2) {
  const scale = 10 ** decimals;
  const ticks = Math.round(timeS * scale);
  const minutes = Math.floor(ticks / (60 * scale));
  const seconds = (ticks % (60 * scale) / scale).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const prefix = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  return `${prefix}:${seconds}`;
}

/** Returns a function that runs `task`, or runs it once more afterwards if it is running. */
export function coalesceCalls(task) {
  let pendingRun = null;
  let isOutdated = false;
  async function runUntilCurrent() {
    while (isOutdated) {
      isOutdated = false;
      await task().catch(showError);
    }
    pendingRun = null;
  }
  return () => {
    isOutdated = true;
    return (pendingRun ??= runUntilCurrent());
  };
}
