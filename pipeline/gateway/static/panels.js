// Renders the status document in the panels around the video.

import { createElement, formatBytes, formatDuration, formatNumber, formatPercent, getElement, setText } from "./dom.js";

const LOW_DISK_HOURS = 1;
const NO_VALUE = "—";
const LINK_LABELS = { video: "Video", vehicle: "Vehicle", broker: "MQTT" };
const createFormatter = (digits, unit) => (value) => formatNumber(value, digits) + unit;
const TELEMETRY_TILES = {
  depth_m: ["Depth", createFormatter(1, " m")],
  altitude_m: ["Altitude", createFormatter(1, " m")],
  heading_deg: ["Heading", (heading) => `${Math.round(heading) % 360}°`],
  water_temp_c: ["Water", createFormatter(1, " °C")],
  speed_m_s: ["Speed", createFormatter(2, " m/s")],
  current_m_s: ["Current", createFormatter(2, " m/s")],
  lights: ["Lights", formatPercent],
  tilt: ["Tilt", formatPercent],
};

export function showOffline(isTokenRejected) {
  document.body.classList.add("offline");
  const message = isTokenRejected
    ? "This link's token is out of date: open the link that Finwake printed"
    : "Finwake is not answering: the dive may not be recording";
  setText(getElement("alarm"), message);
  setText(getElement("summary"), "");
  Object.assign(getElement("recording"), { textContent: "Offline", className: "chip bad" });
}

export function showStatus(status) {
  document.body.classList.remove("offline");
  setText(getElement("dive-name"), status.dive);
  showLinks(status.links);
  showRecording(status.recording);
  showCounts(status);
  showTelemetry(status.telemetry);
  showStages(status);
  showLog("markers", status.marks, ({ label }) => label || "(no label)");
  const trackEvents = status.events.filter(({ event }) => event !== "marked");
  showLog("events", trackEvents, ({ track_id, event }) => `Fish ${track_id} ${event}`);
}

function createTile(name, text, className = "") {
  const value = createElement("dd", text === NO_VALUE ? "muted" : "", text);
  return createElement("div", className, createElement("dt", "", name), value);
}

function showLinks(links) {
  // The video link's error is shown over the video.
  const errors = Object.entries(links).map(([name, link]) => name !== "video" && link.advice);
  setText(getElement("link-errors"), errors.filter(Boolean).join("\n"));
  const chips = Object.entries(LINK_LABELS)
    .filter(([name]) => links[name])
    .map(([name, label]) => createElement("li", `chip ${links[name].up ? "good" : "warn"}`, label));
  getElement("links").replaceChildren(...chips);
}

function showRecording({ on, alarm, hours_left, free_bytes }) {
  const parts = [on ? "Recording" : "Not recording"];
  if (hours_left !== null) parts.push(`${hours_left >= 100 ? "over 100" : formatNumber(hours_left, 1)} h of disk left`);
  else if (free_bytes !== null) parts.push(`${formatBytes(free_bytes)} free`);
  const isDiskLow = hours_left !== null && hours_left < LOW_DISK_HOURS;
  const severity = alarm ? "bad" : on && !isDiskLow ? "good" : "warn";
  Object.assign(getElement("recording"), { textContent: parts.join(" · "), className: `chip ${severity}` });
  setText(getElement("alarm"), alarm);
}

function showCounts({ fish, found, maxn, discover, links, recording }) {
  const seenCount = fish.filter((track) => track.state === "seen" && track.is_counted).length;
  const seenText = links.video?.up ? String(seenCount) : NO_VALUE;
  // Without discovery, only the fish that a user selected are counted.
  const maxNLabel = discover ? "MaxN" : "MaxN, clicked";
  const tiles = [createTile("In view", seenText), createTile(maxNLabel, maxn), createTile("Tracks", found)];
  getElement("counts").replaceChildren(...tiles);
  setText(getElement("summary"), `${recording.on ? "Recording" : "Not recording"} · ${seenText} in view · MaxN ${maxn}`);
}

function showTelemetry(telemetry) {
  const tiles = Object.entries(TELEMETRY_TILES).map(([key, [name, formatValue]]) =>
    createTile(name, telemetry[key] === null ? NO_VALUE : formatValue(telemetry[key])),
  );
  const position = [telemetry.latitude_deg, telemetry.longitude_deg];
  const positionText = position.includes(null) ? NO_VALUE : position.map(createFormatter(6, "°")).join("\n");
  getElement("telemetry").replaceChildren(...tiles, createTile("Position", positionText, "position"));
}

function showStages({ stages, video }) {
  const formatLatency = (latencyMs) => (latencyMs === null ? NO_VALUE : `${formatNumber(latencyMs, 1)} ms`);
  getElement("stages").replaceChildren(
    ...Object.entries(stages).map(([name, { rate_hz, delay_ms }]) =>
      createTile(name, `${Math.round(rate_hz)}/s · ${formatLatency(delay_ms)}`),
    ),
    createTile("latency", formatLatency(video.delay_ms)),
    createTile("dropped frames", `${video.dropped} of ${video.frames}`),
    createTile("lost packets", video.lost_packets),
  );
}

function showLog(listId, events, formatEvent) {
  const items = events.map((event) =>
    createElement("li", "", createElement("time", "", formatDuration(event.time_s)), formatEvent(event)),
  );
  getElement(listId).replaceChildren(...items.reverse());
}
