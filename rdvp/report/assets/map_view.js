// The zoomable map of residue pairs: a canvas of values under an SVG overlay of markers.

const MIN_MAP_SPAN = 8;
const MAP_ZOOM_FACTOR = 2;
const MAX_LEVEL = 255;
/** A pointer that moves less than this between press and release has clicked. */
const CLICK_TOLERANCE_PX = 3;

/** Shows the chosen layer in a square window of `span` residues from `row` and `column`. */
class MapView {
  #element = getElement("map");
  #prediction;
  #state;
  #layers;
  #window;
  /** The unrounded span, so that small wheel steps accumulate. */
  #exactSpan;
  /** The keyboard's position, and the selection that it last made. */
  #cursor = null;

  constructor(prediction, state, layers) {
    this.#prediction = prediction;
    this.#state = state;
    this.#layers = layers;
    this.#setWindow(state.viewports.map ?? { row: 0, column: 0, span: prediction.length }, false);
    state.subscribe(() => [state.map, state.model, darkModeQuery.matches], () => this.#draw());
    state.subscribe(() => [state.markedSelection, state.hover, state.restraints], () => this.#drawOverlay());
    state.subscribe(() => state.selection, () => this.#revealPair());
    let previousWidth = this.#element.clientWidth;
    new ResizeObserver(() => {
      if (this.#element.clientWidth !== previousWidth) this.#draw();
      previousWidth = this.#element.clientWidth;
    }).observe(this.#element);
    this.#bindPointer();
    this.#bindZoom();
    this.#element.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  #bindPointer() {
    const state = this.#state;
    const createSelection = (start, end) => {
      const corner = Math.hypot(end.x - start.x, end.y - start.y) < CLICK_TOLERANCE_PX ? start : end;
      return createMapSelection(createSegment(start.row, corner.row), createSegment(start.column, corner.column));
    };
    trackPointer(this.#element, {
      getPosition: (event) => this.#getPosition(event),
      onHover: (position, event) => {
        if (!position) return state.setHover([]);
        const { row, column } = position;
        state.setHover([row, column], describePair(row, column, this.#prediction, state), event);
      },
      onDrag: (start, end, { shiftKey }) => {
        state.setDragSelection(shiftKey ? null : createSelection(start, end));
        if (!shiftKey) return;
        const { row, column, span } = start.window;
        const scale = span / this.#element.clientWidth;
        this.#setWindow({ row: row + scale * (start.y - end.y), column: column + scale * (start.x - end.x), span });
      },
      onRelease: (start, end, { shiftKey }) => shiftKey || state.update({ selection: createSelection(start, end) }),
    });
  }

  #bindZoom() {
    trackWheel(this.#element, (steps, event) => {
      const { x, y } = this.#getPosition(event);
      const { row, column, span } = this.#window;
      const newSpan = this.#scaleSpan(steps);
      const shift = (span - Math.round(newSpan)) / this.#element.clientWidth;
      this.#setWindow({ row: row + y * shift, column: column + x * shift, span: newSpan });
      this.#state.setHover([]);
    });
    getElement("zoom-in").addEventListener("click", () => this.#zoom(1));
    getElement("zoom-out").addEventListener("click", () => this.#zoom(-1));
    getElement("reset-map").addEventListener("click", () => this.#zoom(-Infinity));
  }

  #handleKey(event) {
    if (isBrowserShortcut(event)) return;
    if (event.key in ARROW_STEPS) this.#moveCursor(...ARROW_STEPS[event.key], event.shiftKey);
    else if (event.key in ZOOM_STEPS) this.#zoom(ZOOM_STEPS[event.key]);
    else if (event.key === "0") this.#zoom(-Infinity);
    else return;
    event.preventDefault();
  }

  /** Moves the selected pair by one residue or, if `isExtending`, the corner of a block. */
  #moveCursor(right, down, isExtending) {
    const { selection } = this.#state;
    if (!this.#cursor || this.#cursor.selection !== selection) {
      const [rows, columns] = selection
        ? [selection.segments[0], selection.segments.at(-1)]
        : [this.#window.row, this.#window.column].map((index) => [index, index]);
      this.#cursor = { anchor: [rows[0], columns[0]], position: [rows[1], columns[1]] };
    }
    const lastIndex = this.#prediction.length - 1;
    const row = clamp(this.#cursor.position[0] + down, 0, lastIndex);
    const column = clamp(this.#cursor.position[1] + right, 0, lastIndex);
    const anchor = isExtending ? this.#cursor.anchor : [row, column];
    const newSelection = createMapSelection(createSegment(anchor[0], row), createSegment(anchor[1], column));
    this.#cursor = { anchor, position: [row, column], selection: newSelection };
    this.#state.update({ selection: newSelection });
    this.#reveal(row, column);
  }

  /** Returns the pair under the pointer, the pointer's offset in pixels, and the present window. */
  #getPosition(event) {
    const { left, top, width } = this.#element.getBoundingClientRect();
    const { row, column, span } = this.#window;
    const [x, y] = [event.clientX - left, event.clientY - top];
    const toIndexOffset = (offset) => clamp(Math.floor((span * offset) / width), 0, span - 1);
    return { row: row + toIndexOffset(y), column: column + toIndexOffset(x), x, y, window: this.#window };
  }

  #scaleSpan(steps) {
    const { length } = this.#prediction;
    return clamp(this.#exactSpan / MAP_ZOOM_FACTOR ** steps, Math.min(MIN_MAP_SPAN, length), length);
  }

  /** Zooms by `steps`, centred on the selection if there is one. */
  #zoom(steps) {
    const { row, column, span } = this.#window;
    const segments = this.#state.selection?.segments ?? [row, column].map((index) => [index, index + span - 1]);
    const newSpan = this.#scaleSpan(steps);
    const getStart = ([first, last]) => (first + last + 1 - newSpan) / 2;
    this.#setWindow({ row: getStart(segments[0]), column: getStart(segments.at(-1)), span: newSpan });
  }

  #revealPair() {
    const { selection } = this.#state;
    if (selection?.type === "pair") this.#reveal(selection.segments[0][0], selection.segments[1][0]);
  }

  /** Centres the window on a pair that lies outside it. */
  #reveal(pairRow, pairColumn) {
    const { row, column, span } = this.#window;
    const getStart = (start, index) => (isInSegment(index, [start, start + span - 1]) ? start : index - span / 2);
    this.#setWindow({ row: getStart(row, pairRow), column: getStart(column, pairColumn), span });
  }

  /** Rounds the window to residues and keeps it inside the map. */
  #setWindow({ row, column, span }, shouldDraw = true) {
    const { length } = this.#prediction;
    this.#exactSpan = Math.min(span, length);
    const roundedSpan = Math.round(this.#exactSpan);
    const clampStart = (start) => clamp(Math.round(start), 0, length - roundedSpan);
    const newWindow = { row: clampStart(row), column: clampStart(column), span: roundedSpan };
    if (JSON.stringify(newWindow) === JSON.stringify(this.#window)) return;
    this.#window = newWindow;
    this.#state.saveViewport("map", newWindow);
    if (shouldDraw) this.#draw();
  }

  #draw() {
    const { firstNumber, colourRamps, length } = this.#prediction;
    const { row, column, span } = this.#window;
    const layer = this.#layers.find(({ name }) => name === this.#state.map);
    const lightStops = colourRamps[layer.ramp];
    const stops = darkModeQuery.matches ? [getThemeColour("background"), ...lightStops.slice(1).reverse()] : lightStops;
    this.#drawValues(layer.createSampler(this.#state.currentModel), stops);
    this.#element.querySelector("svg").setAttribute("viewBox", `${column} ${row} ${span} ${span}`);
    drawAxis(getElement("row-axis"), firstNumber + row, span);
    drawAxis(getElement("column-axis"), firstNumber + column, span);
    getElement("map-scale").style.background = `linear-gradient(to ${layer.isReversed ? "left" : "right"}, ${stops})`;
    const labels = getElement("map-scale-labels");
    labels.replaceChildren();
    for (const textContent of layer.scaleLabels) appendElement(labels, "span", { textContent });
    getElement("map-explanation").textContent = layer.explanation;
    getElement("reset-map").disabled = span === length;
  }

  /** A pixel that covers several pairs shows their highest intensity, so no contact is dropped. */
  #drawValues(getIntensity, stops) {
    const { row, column, span } = this.#window;
    const size = clamp(Math.floor(this.#element.clientWidth * devicePixelRatio), 1, span);
    const pixelIndices = Uint16Array.from({ length: span }, (_, offset) => ((offset + 0.5) * size) / span);
    const levels = new Int16Array(size * size).fill(-1);
    for (let rowOffset = 0; rowOffset < span; rowOffset++) {
      for (let columnOffset = 0; columnOffset < span; columnOffset++) {
        const level = MAX_LEVEL * clamp(getIntensity(row + rowOffset, column + columnOffset), 0, 1);
        const pixel = pixelIndices[rowOffset] * size + pixelIndices[columnOffset];
        if (level > levels[pixel]) levels[pixel] = level;
      }
    }
    const colours = [parseColour(MISSING_COLOUR)]; // For level -1, which an intensity of NaN leaves.
    for (let level = 0; level <= MAX_LEVEL; level++) colours.push(interpolateColour(stops, level / MAX_LEVEL));
    const palette = new Uint32Array(Uint8Array.from(colours.flatMap((colour) => [...colour, 255])).buffer);
    const image = new ImageData(size, size);
    const pixels = new Uint32Array(image.data.buffer);
    for (let pixel = 0; pixel < pixels.length; pixel++) pixels[pixel] = palette[levels[pixel] + 1];
    const canvas = Object.assign(this.#element.querySelector("canvas"), { width: size, height: size });
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  #drawOverlay() {
    const overlay = this.#element.querySelector("svg");
    const { hover, markedSelection, restraints } = this.#state;
    const wholeChain = [0, this.#prediction.length - 1];
    const appendCross = (rows, columns, rowColour, columnColour = rowColour) => {
      appendMarker(overlay, rows, wholeChain, rowColour, true);
      appendMarker(overlay, wholeChain, columns, columnColour, true);
      appendMarker(overlay, rows, columns, rowColour);
    };
    overlay.replaceChildren();
    for (const bound of restraints ? this.#prediction.bounds : []) {
      const [row, column] = createSegment(...this.#prediction.getBoundIndices(bound));
      const attributes = { d: `M${column + 0.5} ${row + 0.5}h0.001`, style: `--colour: ${getBoundColour(bound)}` };
      for (const name of ["dot halo", "dot"]) appendSvgElement(overlay, "path", { class: name, ...attributes });
    }
    if (markedSelection?.type === "residues") {
      for (const segment of markedSelection.segments) appendCross(segment, segment, SELECTION_COLOURS[0]);
    } else if (markedSelection) appendCross(...markedSelection.segments, ...SELECTION_COLOURS);
    if (hover.length) appendCross([hover[0], hover[0]], [hover.at(-1), hover.at(-1)], "text");
  }
}
