// DOM helpers. Text is only ever set through `textContent`, so it is never parsed as HTML.

const MAX_TICKS = 10;
const MIN_TICK_SPACING_PX = 50;
const ARROW_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_STEPS = { "+": 1, "=": 1, "-": -1 };
const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");

const getElement = (id) => document.getElementById(id);
const clamp = (value, min, max) => Math.min(max, Math.max(min, value));
const getThemeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** Returns whether Ctrl, Alt or Meta is held, in which case a key belongs to the browser. */
const isBrowserShortcut = (event) => event.ctrlKey || event.altKey || event.metaKey;

/** Appends an HTML element with the given `properties` to `parent`, and returns it. */
function appendElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** Appends an SVG element with the given `attributes` to `parent`, and returns it. */
function appendSvgElement(parent, tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

/** Appends a rectangle over two segments of indices to an overlay. `colour` is a CSS variable. */
function appendMarker(overlay, [firstRow, lastRow], [firstColumn, lastColumn], colour, isFaint = false) {
  appendSvgElement(overlay, "rect", {
    class: isFaint ? "marker faint" : "marker",
    style: `--colour: var(--${colour})`,
    x: firstColumn,
    y: firstRow,
    width: lastColumn - firstColumn + 1,
    height: lastRow - firstRow + 1,
  });
}

/** Appends a colour sample for each `{label, colour}` of `entries` to `parent`. */
function appendLegend(parent, entries) {
  for (const { label, colour } of entries) {
    appendElement(parent, "span", { textContent: label }).style.borderColor = colour;
  }
}

/** Fills `axis` with round residue numbers, for `count` residues from `firstNumber`. */
function drawAxis(axis, firstNumber, count) {
  const sizePx = Math.max(axis.clientWidth, axis.clientHeight);
  const tickCount = clamp(sizePx / MIN_TICK_SPACING_PX, 3, MAX_TICKS);
  const magnitude = 10 ** Math.max(0, Math.floor(Math.log10(count / tickCount)));
  const step = magnitude * [1, 2, 5, 10].find((factor) => count / (factor * magnitude) <= tickCount);
  axis.replaceChildren();
  for (let number = step * Math.ceil(firstNumber / step); number < firstNumber + count; number += step) {
    const position = `${(100 * (number - firstNumber + 0.5)) / count}%`;
    appendElement(axis, "span", { textContent: number }).style.setProperty("--position", position);
  }
}

/** Shows `lines` beside the pointer of `event`, inside the window. No lines hide the tooltip. */
function setTooltip(lines, event) {
  const tooltip = getElement("tooltip");
  tooltip.hidden = !lines.length;
  if (tooltip.hidden) return;
  tooltip.textContent = lines.join("\n");
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = event.clientY + 16 + tooltip.offsetHeight < clientHeight;
  tooltip.style.left = `${clamp(event.clientX + 14, 0, clientWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${event.clientY + (fitsBelow ? 16 : -8 - tooltip.offsetHeight)}px`;
}

/**
 * Reports pointer gestures on `element` in the positions that `getPosition(event)` returns.
 * `onHover(position, event)` gets null on leaving. `onDrag(start, end, startEvent)` is called while
 * the button is down, and `onRelease`, with the same arguments, at the end: also after a click.
 */
function trackPointer(element, { getPosition, onHover, onDrag, onRelease }) {
  let drag = null;
  element.addEventListener("pointerdown", (event) => {
    const start = getPosition(event);
    if (event.button !== 0 || start === null) return;
    drag = { start, end: start, startEvent: event };
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    const position = getPosition(event);
    if (!drag) return onHover(position, event);
    drag.end = position ?? drag.end;
    onDrag(drag.start, drag.end, drag.startEvent);
  });
  element.addEventListener("pointerup", () => {
    if (drag) onRelease(drag.start, drag.end, drag.startEvent);
    drag = null;
  });
  element.addEventListener("pointercancel", () => { drag = null; });
  element.addEventListener("pointerleave", (event) => onHover(null, event));
}

/** Calls `zoom(steps, event)` for the wheel if `element` has the focus or Ctrl is held. */
function trackWheel(element, zoom) {
  const handleWheel = (event) => {
    event.stopPropagation(); // 3Dmol.js would take every wheel event, and block page scrolling.
    if (document.activeElement !== element && !event.ctrlKey) return;
    event.preventDefault();
    const isInPixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL;
    zoom(clamp(-event.deltaY / (isInPixels ? 200 : 6), -1, 1), event);
  };
  element.addEventListener("wheel", handleWheel, { capture: true, passive: false });
}

/** Makes the browser save `blob` as `fileName`. */
function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
