// The theme and the video-only view. Both are in the URL, so a bookmark or a widget retains them.

import { getElement } from "./dom.js";

const WIDGET_SIZE = matchMedia("(max-height: 400px)");

export function initializeDisplay() {
  bindUrlParameter("toggle-theme", "theme", "light", "dark", () => false);
  const updateView = bindUrlParameter("toggle-video-only", "view", "video", "full", () => WIDGET_SIZE.matches);
  WIDGET_SIZE.addEventListener("change", updateView);
}

// Mirrors the parameter in a data attribute of the root element. Returns the function that does so.
function bindUrlParameter(buttonId, name, onValue, offValue, isOnByDefault) {
  const button = getElement(buttonId);
  const isOn = () => (new URL(location).searchParams.get(name) ?? (isOnByDefault() && onValue)) === onValue;
  function updatePage() {
    document.documentElement.dataset[name] = isOn() ? onValue : offValue;
    button.ariaPressed = isOn();
  }
  button.onclick = () => {
    const url = new URL(location);
    url.searchParams.set(name, isOn() ? offValue : onValue);
    history.replaceState(null, "", url);
    updatePage();
  };
  updatePage();
  return updatePage;
}
