// The sequence and the tracks of per-residue values.

const GROUP_SIZE = 10;

/** Shows the sequence and the tracks, and marks the selection and the hovered residues on both. */
class ChainView {
  #sequenceElement = getElement("sequence");
  #tracksElement = getElement("tracks");
  #letters = [];
  #prediction;
  #state;
  /** The keyboard's position, and the selection that it last made. */
  #cursor = null;

  constructor(prediction, state, schemes) {
    this.#prediction = prediction;
    this.#state = state;
    this.#appendLetters();
    this.#tracksElement.querySelector(".overlay").setAttribute("viewBox", `0 0 ${prediction.length} 1`);
    state.subscribe(() => state.model, () => this.#drawTracks());
    state.subscribe(() => [state.model, state.colour], () => this.#colourLetters(schemes));
    state.subscribe(() => [state.markedSelection, state.hover], () => this.#drawMarkers());
    state.subscribe(() => state.selection, () => this.#scrollTo(state.selection?.segments[0][0]));
    const axis = getElement("track-axis");
    new ResizeObserver(() => drawAxis(axis, prediction.firstNumber, prediction.length)).observe(axis);

    this.#bindInput(this.#sequenceElement, (event) => {
      const index = document.elementFromPoint(event.clientX, event.clientY)?.dataset.index;
      return index === undefined ? null : Number(index);
    });
    this.#bindInput(this.#tracksElement, (event) => {
      const { left, width } = this.#tracksElement.getBoundingClientRect();
      return clamp(Math.floor((prediction.length * (event.clientX - left)) / width), 0, prediction.length - 1);
    });
  }

  #appendLetters() {
    const { firstNumber, sequence } = this.#prediction;
    let group = null;
    [...sequence].forEach((textContent, index) => {
      group ??= appendElement(this.#sequenceElement, "span");
      const letter = appendElement(group, "span", { textContent });
      letter.dataset.index = index;
      this.#letters.push(letter);
      if ((firstNumber + index) % GROUP_SIZE) return;
      group.dataset.number = firstNumber + index;
      group = null;
    });
  }

  #bindInput(element, getIndex) {
    const state = this.#state;
    const createSelection = (start, end, { shiftKey }) =>
      shiftKey && state.selection
        ? createPairSelection(state.selection.segments[0][0], end)
        : createResidueSelection([createSegment(start, end)]);
    trackPointer(element, {
      getPosition: getIndex,
      onHover: (index, event) =>
        index === null
          ? state.setHover([])
          : state.setHover([index], describeResidue(index, this.#prediction, state), event),
      onDrag: (...gesture) => state.setDragSelection(createSelection(...gesture)),
      onRelease: (...gesture) => state.update({ selection: createSelection(...gesture) }),
    });
    element.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  #handleKey(event) {
    const [right, down] = ARROW_STEPS[event.key] ?? [];
    const step = { Home: -Infinity, End: Infinity }[event.key] ?? right + GROUP_SIZE * down;
    if (isBrowserShortcut(event) || Number.isNaN(step)) return;
    event.preventDefault();
    const { selection } = this.#state;
    if (!this.#cursor || this.#cursor.selection !== selection) {
      const [anchor, index] = selection?.segments[0] ?? [0, -1];
      this.#cursor = { anchor, index };
    }
    const index = clamp(this.#cursor.index + step, 0, this.#prediction.length - 1);
    const anchor = event.shiftKey ? this.#cursor.anchor : index;
    this.#cursor = { anchor, index, selection: createResidueSelection([createSegment(anchor, index)]) };
    this.#state.update({ selection: this.#cursor.selection });
    this.#scrollTo(index);
  }

  /** Scrolls the sequence, but not the page, so that the residue at `index` is visible. */
  #scrollTo(index) {
    if (index === undefined) return;
    const { offsetTop, offsetHeight } = this.#letters[index].parentElement;
    const container = this.#sequenceElement;
    container.scrollTop = clamp(container.scrollTop, offsetTop + offsetHeight - container.clientHeight, offsetTop);
  }

  #colourLetters(schemes) {
    const { colour, currentModel } = this.#state;
    if (!currentModel) return;
    const scheme = schemes.find(({ name }) => name === colour);
    this.#letters.forEach((letter, index) => letter.style.setProperty("--colour", scheme.getColour(index, currentModel)));
  }

  #drawTracks() {
    const list = getElement("track-list");
    const tracks = createTracks(this.#prediction, this.#state.currentModel, this.#state.model);
    this.#tracksElement.hidden = !tracks.length;
    list.replaceChildren();
    for (const { caption, legend, heightPx, bars } of tracks) {
      appendLegend(appendElement(list, "p", { className: "note legend", textContent: `${caption} ` }), legend);
      const svg = appendSvgElement(list, "svg", {
        class: "track",
        height: heightPx,
        viewBox: `0 0 ${this.#prediction.length} 1`,
        preserveAspectRatio: "none",
        "aria-hidden": true,
      });
      for (const [colour, sameColourBars] of Map.groupBy(bars, (bar) => bar.colour)) {
        const outlines = sameColourBars.map(({ segment, bottom, height }) =>
          `M${segment[0]} ${1 - bottom}v${-height}H${segment[1] + 1}v${height}z`);
        appendSvgElement(svg, "path", { d: outlines.join(""), style: `fill: ${colour}` });
      }
    }
  }

  #drawMarkers() {
    const { hover, markedSelection } = this.#state;
    this.#letters.forEach((letter, index) => {
      const className = getSelectionColour(markedSelection, index) ?? "";
      const hoverClassName = hover.includes(index) ? `${className} hovered` : className;
      if (letter.className !== hoverClassName) letter.className = hoverClassName;
    });
    const overlay = this.#tracksElement.querySelector(".overlay");
    overlay.replaceChildren();
    markedSelection?.segments.forEach((segment, segmentIndex) =>
      appendMarker(overlay, [0, 0], segment, getSegmentColour(markedSelection, segmentIndex)));
    for (const index of hover) appendMarker(overlay, [0, 0], [index, index], "text");
  }
}
