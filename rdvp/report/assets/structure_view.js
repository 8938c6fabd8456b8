// The 3D view, drawn by 3Dmol.js.

const ROTATION_STEP_DEGREES = 10;
const CAMERA_ZOOM_FACTOR = 1.3;
const HOVER_DELAY_MS = 20;
/** A larger selection is only coloured: its side chains would hide the cartoon. */
const MAX_STICK_RESIDUES = 30;
/** Longer chains get a coarser cartoon and resolution, which are drawn sooner. */
const MAX_SMOOTH_RESIDUES = 400;
const RESIDUE_LABEL_PLACEMENT = { alignment: "bottomRight", screenOffset: { x: -12, y: 12 } };
const DISTANCE_LABEL_PLACEMENT = { alignment: "topLeft", screenOffset: { x: 6, y: 0 } };
const PEPTIDE_ATOMS = ["N", "C", "O", "OXT"];
const ELEMENT_COLOURS = { N: "#3050f8", O: "#ff2a1f", S: "#e6c528" };

/** Returns whether `atom` is drawn as part of a side chain. Proline's ring includes its N. */
const isSideChainAtom = (atom) => !PEPTIDE_ATOMS.includes(atom.atom) || (atom.atom === "N" && atom.resn === "PRO");

/** Shows the chosen model, and marks the selection and the hovered residues on it. */
class StructureView {
  #element = getElement("structure");
  #prediction;
  #state;
  #schemes;
  #viewer;
  #initialCamera;
  /** For each group of 3Dmol.js models, those that are in the scene. */
  #groups = { chain: [], sideChains: [], companions: [] };
  #isRenderScheduled = false;

  constructor(prediction, state, schemes) {
    this.#prediction = prediction;
    this.#state = state;
    this.#schemes = schemes;
    const isSmooth = prediction.length <= MAX_SMOOTH_RESIDUES;
    try {
      this.#viewer = createViewer(this.#element, {
        upscale: isSmooth, // Twice the resolution, which makes the antialiasing filter needless.
        antialias: !isSmooth,
        backgroundColor: getThemeColour("surface"),
        cartoonQuality: isSmooth ? 10 : 4,
        hoverDuration: HOVER_DELAY_MS,
        minimumZoomToDistance: 12,
      });
    } catch {
      const textContent = "This browser has WebGL turned off, so it cannot draw the model. Download it instead.";
      this.#element.replaceChildren();
      appendElement(this.#element, "p", { textContent });
      for (const id of ["focus-structure", "reset-structure", "download-picture"]) getElement(id).hidden = true;
      return;
    }
    this.#subscribe();
    this.#initialiseCamera();
    this.#bindControls();
  }

  #subscribe() {
    const state = this.#state;
    const subscribe = (getInputs, draw) =>
      state.subscribe(
        () => [state.model, darkModeQuery.matches, getInputs()],
        () => {
          draw();
          this.#scheduleRender();
        },
      );
    subscribe(() => [state.colour, this.#getHighlight()], () => this.#drawChain());
    subscribe(() => [state.colour, state.sidechains, state.selection], () => this.#drawSideChains());
    subscribe(() => [state.all, state.native], () => this.#drawCompanions());
    subscribe(() => [state.selection, state.restraints], () => this.#drawAnnotations());
    state.subscribe(() => state.hover, () => this.#drawHover());
    darkModeQuery.addEventListener("change", () => this.#viewer.setBackgroundColor(getThemeColour("surface")));
  }

  #initialiseCamera() {
    const viewer = this.#viewer;
    viewer.zoomTo();
    viewer.zoom(Math.min(1, this.#element.clientWidth / this.#element.clientHeight) || 1);
    this.#initialCamera = viewer.getView();
    if (this.#state.viewports.camera) viewer.setView(this.#state.viewports.camera);
    viewer.setViewChangeCallback((camera) => this.#state.saveViewport("camera", camera));
  }

  #bindControls() {
    const viewer = this.#viewer;
    const element = this.#element;
    const resetCamera = () => viewer.zoomTo().setView(this.#initialCamera);
    element.addEventListener("pointerdown", () => element.focus({ preventScroll: true, focusVisible: false }));
    element.addEventListener("pointerleave", () => this.#state.setHover([]));
    trackWheel(element, (steps) => viewer.zoom(CAMERA_ZOOM_FACTOR ** steps));
    element.addEventListener("keydown", (event) => {
      if (isBrowserShortcut(event)) return;
      if (event.key in ARROW_STEPS) {
        const [right, down] = ARROW_STEPS[event.key];
        viewer.rotate(ROTATION_STEP_DEGREES * (right + down), right ? "vy" : "vx");
      } else if (event.key in ZOOM_STEPS) viewer.zoom(CAMERA_ZOOM_FACTOR ** ZOOM_STEPS[event.key]);
      else if (event.key === "0") resetCamera();
      else return;
      event.preventDefault();
    });
    getElement("reset-structure").addEventListener("click", resetCamera);
    getElement("focus-structure").addEventListener("click", () => {
      const predicate = (atom) => getSelectionColour(this.#state.selection, getResidueIndex(atom));
      viewer.zoomTo({ model: this.#groups.chain[0], predicate });
    });
    getElement("download-picture").addEventListener("click", () => {
      const fileName = `${this.#prediction.name}_model_${this.#state.model}.png`;
      viewer.drawFrame();
      viewer.getCanvas().toBlob((blob) => downloadBlob(blob, fileName));
    });
  }

  /** Builds the geometry once, after all the groups that one change of state replaces. */
  #scheduleRender() {
    if (this.#isRenderScheduled) return;
    this.#isRenderScheduled = true;
    queueMicrotask(() => {
      this.#isRenderScheduled = false;
      this.#viewer.render();
    });
  }

  /** Returns the selection if it replaces the colour scheme, as ranges do, and otherwise null. */
  #getHighlight() {
    const { selection } = this.#state;
    return selection && !hasOnlySingleResidues(selection) ? selection : null;
  }

  /** Returns each residue's colour. If there is a `highlight`, the other residues are grey. */
  #getResidueColours(highlight) {
    const scheme = this.#schemes.find(({ name }) => name === this.#state.colour);
    const theme = Object.fromEntries([...SELECTION_COLOURS, "unselected"].map((name) => [name, getThemeColour(name)]));
    return Array.from(this.#prediction.sequence, (_, index) =>
      highlight
        ? theme[getSelectionColour(highlight, index) ?? "unselected"]
        : scheme.getColour(index, this.#state.currentModel));
  }

  /** Replaces the models of `group` with one for each `{atoms, style}` of `parts`. */
  #replaceGroup(group, parts) {
    for (const model of this.#groups[group]) this.#viewer.removeModel(model);
    this.#groups[group] = parts.map(({ atoms, style }) => {
      const model = this.#viewer.addModel();
      model.addAtoms(atoms);
      model.setStyle({}, style);
      if (group !== "companions") this.#enablePicking(model);
      return model;
    });
  }

  #enablePicking(model) {
    const state = this.#state;
    const selectAtom = (atom, _, event) => {
      const index = getResidueIndex(atom);
      const anchor = event.shiftKey ? state.selection?.segments[0][0] : undefined;
      const residue = createResidueSelection([[index, index]]);
      state.update({ selection: anchor === undefined ? residue : createPairSelection(anchor, index) });
    };
    const hoverAtom = (atom, _, event) => {
      if (!this.#element.matches(":hover")) return; // The pointer left during HOVER_DELAY_MS.
      const index = getResidueIndex(atom);
      state.setHover([index], describeResidue(index, this.#prediction, state), event);
    };
    const clearHover = () => this.#element.matches(":hover") && state.setHover([]);
    model.setClickable({}, true, selectAtom);
    model.setHoverable({}, true, hoverAtom, clearHover);
  }

  #drawChain() {
    const colours = this.#getResidueColours(this.#getHighlight());
    const atoms = this.#state.currentModel.chain.getAtoms().filter((atom) => atom.atom === "CA" || atom.atom === "O");
    const cartoon = { arrows: true, colorfunc: (atom) => colours[getResidueIndex(atom)] };
    this.#replaceGroup("chain", [{ atoms, style: { cartoon } }]);
  }

  #drawSideChains() {
    const { currentModel, selection, sidechains } = this.#state;
    const selectedCount = selection?.segments.reduce((sum, segment) => sum + countResidues(segment), 0);
    const isSelected = (index) => Boolean(getSelectionColour(selection, index));
    const createPart = (isIncluded, colours, radius) => {
      const colorfunc = (atom) => ELEMENT_COLOURS[atom.elem] ?? colours[getResidueIndex(atom)];
      const atoms = currentModel.chain.getAtoms(isIncluded).filter(isSideChainAtom);
      return { atoms, style: { stick: { radius, colorfunc, singleBonds: true } } };
    };
    const parts = [];
    if (selection && (sidechains || selectedCount <= MAX_STICK_RESIDUES)) {
      parts.push(createPart(isSelected, this.#getResidueColours(selection), 0.28));
    }
    if (sidechains) {
      parts.push(createPart((index) => !isSelected(index), this.#getResidueColours(this.#getHighlight()), 0.16));
    }
    this.#replaceGroup("sideChains", parts);
  }

  /** Draws the other models and the native. */
  #drawCompanions() {
    const { all, currentModel, native } = this.#state;
    const otherModels = all ? this.#prediction.models.filter((model) => model !== currentModel) : [];
    const createTrace = (chain, color, thickness) => ({
      atoms: chain.getAtoms().filter((atom) => atom.atom === "CA"),
      style: { cartoon: { style: "trace", color, thickness } },
    });
    const parts = otherModels.map(({ chain }) => createTrace(chain, OTHER_MODEL_COLOUR, 0.1));
    if (native) parts.push(createTrace(currentModel.nativeChain, NATIVE_COLOUR, 0.18));
    this.#replaceGroup("companions", parts);
  }

  /** Draws the user's restraints, the selected residues' labels, and a pair's line. */
  #drawAnnotations() {
    const viewer = this.#viewer;
    const { currentModel: { chain }, restraints, selection } = this.#state;
    const getPosition = (index, name) => {
      const { x, y, z } = chain.getAtom(index, name);
      return { x, y, z };
    };
    const addLabel = (text, position, colour, placement) => {
      const colours = { fontColor: getThemeColour("background"), backgroundColor: getThemeColour(colour) };
      viewer.addLabel(text, { position, fontSize: 14, inFront: true, ...placement, ...colours }, undefined, true);
    };
    const radius = 0.03 * Math.cbrt(this.#prediction.length); // As thick on screen for any chain.
    viewer.removeAllShapes();
    viewer.removeAllLabels();
    for (const bound of restraints ? this.#prediction.bounds : []) {
      const [start, end] = this.#prediction.getBoundIndices(bound).map((index) => getPosition(index, bound.atom));
      viewer.addCylinder({ start, end, radius, color: getBoundColour(bound) });
    }
    if (!selection || !hasOnlySingleResidues(selection)) return;
    const positions = selection.segments.map(([index], segmentIndex) => {
      const colour = getSegmentColour(selection, segmentIndex);
      viewer.addSphere({ center: getPosition(index), radius: 0.6, color: getThemeColour(colour) });
      addLabel(this.#prediction.formatResidue(index), getPosition(index), colour, RESIDUE_LABEL_PLACEMENT);
      return getPosition(index);
    });
    const [start, end] = positions;
    const distance = measureDistance(start, end);
    if (selection.type !== "pair" || !distance) return;
    viewer.addCylinder({ start, end, radius, dashed: true, dashLength: 0.5, color: getThemeColour("text") });
    const middle = { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2, z: (start.z + end.z) / 2 };
    addLabel(formatAngstroms(distance), middle, "text", DISTANCE_LABEL_PLACEMENT);
  }

  /** Rings the hovered residues with HTML elements, which show through the model and cost no render. */
  #drawHover() {
    const element = this.#element;
    for (const ring of element.querySelectorAll(".hover-ring")) ring.remove();
    const { left, top } = element.getBoundingClientRect();
    for (const index of this.#state.hover) {
      const { x, y } = this.#viewer.modelToScreen(this.#state.currentModel.chain.getAtom(index, "CA"));
      const ring = appendElement(element, "div", { className: "hover-ring" });
      ring.style.left = `${x - left - scrollX}px`;
      ring.style.top = `${y - top - scrollY}px`;
    }
  }
}
