// Requests one preview frame at a time, so that the frame on screen is always the latest.

import { createUrl } from "../shared/api.js";

const RECONNECT_DELAY_MS = 1000;
const RESPONSE_TIMEOUT_MS = 5000; // the server responds within a second, even with no video

/** Calls `onPreview(header, image)` for each frame, and reconnects after any failure. */
export function streamPreviews(isEnhanced, onPreview) {
  const url = createUrl("api/view");
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  socket.binaryType = "arraybuffer";
  let timeoutId = setTimeout(reconnect, RESPONSE_TIMEOUT_MS); // a cut network never fails a handshake

  function reconnect() {
    clearTimeout(timeoutId);
    socket.onclose = socket.onmessage = null;
    socket.close();
    setTimeout(() => streamPreviews(isEnhanced, onPreview), RECONNECT_DELAY_MS);
  }

  // A hidden tab gets no animation frames, so it costs the server nothing.
  function requestPreview() {
    clearTimeout(timeoutId);
    requestAnimationFrame(() => {
      if (socket.readyState !== WebSocket.OPEN) return;
      socket.send(isEnhanced() ? "enhanced" : "raw");
      timeoutId = setTimeout(reconnect, RESPONSE_TIMEOUT_MS);
    });
  }

  socket.onopen = requestPreview;
  socket.onclose = reconnect;
  socket.onmessage = async ({ data }) => {
    try {
      if (!data.byteLength) return;
      const headerEnd = 4 + new DataView(data).getUint32(0);
      const header = JSON.parse(new TextDecoder().decode(data.slice(4, headerEnd)));
      onPreview(header, await createImageBitmap(new Blob([data.slice(headerEnd)])));
    } finally {
      requestPreview();
    }
  };
}
