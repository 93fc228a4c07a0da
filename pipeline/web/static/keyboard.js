// Separates text from commands: a command needs a modifier key, so no typed word can run one.

// On Apple keyboards Option with a letter types a character, such as å or é.
const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);
const COMPOSITION_KEYS = ["Dead", "Process"];

// Returns the key as `data-shortcut` spells it, such as "Delete", "Alt+R" or "Alt+Shift+R".
// Returns "" for a key that belongs to the browser or to a text field.
function getShortcut(event) {
  const [hasModifier, hasOtherModifier] = IS_APPLE ? [event.ctrlKey, event.altKey] : [event.altKey, event.ctrlKey];
  if (hasModifier && !hasOtherModifier && !event.metaKey && /^[a-z]$/i.test(event.key)) {
    return `Alt+${event.shiftKey ? "Shift+" : ""}${event.key.toUpperCase()}`;
  }
  if (isTextField(event.target) || event.altKey) return "";
  if (event.ctrlKey || event.metaKey) return event.key === "z" ? "Ctrl+Z" : "";
  return event.code === "Space" ? "Space" : event.key;
}

const isTextField = (element) => element.matches("input:not([type=range])");

function isTextInput(event) {
  const isCommand = event.metaKey || (event.ctrlKey && !event.altKey); // AltGr may report both
  return !isCommand && (/^\S$/u.test(event.key) || COMPOSITION_KEYS.includes(event.key));
}

// Calls `runAction(id, event)` for the enabled control that lists the key in `data-shortcut`.
// Text that is typed outside any field goes to `textField`, and replaces its content.
export function bindKeyboard(textField, runAction) {
  const controls = new Map();
  for (const control of document.querySelectorAll("[data-shortcut]")) {
    for (const shortcut of control.dataset.shortcut.split(" ")) controls.set(shortcut, control);
  }
  if (IS_APPLE) {
    for (const label of document.querySelectorAll("kbd")) label.textContent = label.textContent.replace("Alt+", "⌃");
    for (const field of document.querySelectorAll("input")) field.placeholder = field.placeholder.replace("Alt+", "⌃");
  }
  document.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    const control = controls.get(getShortcut(event));
    if (control) {
      event.preventDefault();
      const isAllowed = !event.repeat || event.key.startsWith("Arrow"); // a held undo would undo everything
      if (isAllowed && !control.disabled) runAction(control.id, event);
    } else if (isTextInput(event) && !isTextField(event.target)) {
      textField.focus();
      textField.select();
    }
  });
  // A clicked button that kept the focus would run again on a typed space or Enter.
  document.addEventListener("click", (event) => {
    if (event.detail) event.target.closest("button")?.blur();
  });
}
