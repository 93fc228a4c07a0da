// The HTTP client of both pages. Paths are relative, so that a page works under a proxy's prefix.
// The token is in every URL, because an iframe in another site's page gets no cookies.

const token = new URLSearchParams(location.search).get("token");

export function createUrl(path) {
  const url = new URL(path, location.href);
  if (token) url.searchParams.set("token", token);
  return url;
}

/** `status` is the HTTP status, or null if there was no response. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Sends a GET, or a POST if there is a `body`, and returns the response's JSON.
 * @throws {RequestError} With the server's message if it rejects the request.
 */
export async function requestJson(path, body, timeoutMs) {
  const options = { signal: timeoutMs ? AbortSignal.timeout(timeoutMs) : undefined };
  if (body !== undefined) {
    Object.assign(options, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  }
  let response;
  try {
    response = await fetch(createUrl(path), options);
    if (response.ok) return await response.json();
  } catch {
    throw new RequestError("Finwake is not answering", null);
  }
  const { error } = await response.json().catch(() => ({}));
  throw new RequestError(error ?? `the request failed with HTTP status ${response.status}`, response.status);
}

// Light enough for black text. Consecutive ids differ in hue, and warm hues come first because
// water is blue or green.
const TRACK_COLORS = [
  "#ffd700", "#ff6edc", "#ffffff", "#ff783c", "#aaff50", "#c4a0ff",
  "#ff5a6e", "#50f0ff", "#ffcfa0", "#3cdc8c", "#ffb4d2", "#8cb4ff",
];

export const getTrackColor = (trackId) => TRACK_COLORS[(trackId - 1) % TRACK_COLORS.length];
