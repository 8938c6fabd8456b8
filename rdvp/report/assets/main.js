// Builds the page from its JSON block, and connects the controls to the state.

/** Shows the title, the verdict, the remarks and the terms that apply. */
function showText({ title, subtitle, verdict, remarks, maps }) {
  getElement("title").textContent = title;
  getElement("subtitle").textContent = subtitle;
  getElement("verdict").hidden = !maps.contact;
  for (const textContent of (verdict ?? "No model was built.").split(/(--\w+)/)) {
    appendElement(getElement("verdict"), textContent.startsWith("--") ? "code" : "span", { textContent });
  }
  for (const textContent of remarks) appendElement(getElement("remarks"), "li", { textContent });
  for (const element of document.querySelectorAll(".aligned-error")) element.hidden = !maps.alignedError;
}

/** Connects the select element `id` to the state's option `name`. `choices` are `{name, label}`. */
function bindSelect(id, state, name, choices) {
  const select = getElement(id);
  for (const { label } of choices) appendElement(select, "option", { textContent: label });
  select.addEventListener("change", () => state.update({ [name]: choices[select.selectedIndex].name }));
  state.subscribe(() => state[name], () => {
    select.selectedIndex = choices.findIndex((choice) => choice.name === state[name]);
  });
}

/** Connects the checkbox `id` to the state's option `name`, or hides it if it has one value. */
function bindCheckbox(id, state, name, values) {
  const checkbox = getElement(id);
  checkbox.parentElement.hidden = values.length < 2;
  checkbox.addEventListener("change", () => state.update({ [name]: checkbox.checked }));
  state.subscribe(() => state[name], () => { checkbox.checked = state[name]; });
}

/** Connects the selection bar's input and description to the state. */
function bindSelectionBar(prediction, state) {
  const input = getElement("selection-input");
  const description = getElement("selection");
  const [first, second] = [0.15, 0.5].map((fraction) => prediction.firstNumber + Math.floor(fraction * prediction.length));
  const hint =
    `Type a residue (${first}), a pair (${first},${second}) or a range (${first}-${second}). ` +
    "Or click a residue, and Shift-click another.";
  input.placeholder = `${first},${second}`;
  input.addEventListener("change", () => state.selectText(input.value));
  getElement("clear-selection").addEventListener("click", () => state.update({ selection: null }));
  addEventListener("keydown", (event) => event.key === "Escape" && state.update({ selection: null }));
  state.subscribe(() => [state.selection, state.model, state.error], () => {
    const { selection, error } = state;
    if (!error) input.value = formatSelection(selection, prediction);
    input.ariaInvalid = Boolean(error);
    description.className = error ? "invalid" : "";
    description.replaceChildren();
    if (selection || error) {
      const lines = error ? [error] : describeSelection(selection, prediction, state);
      for (const textContent of lines) appendElement(description, "span", { textContent });
    } else appendElement(description, "span", { textContent: hint, className: "note" });
    getElement("focus-structure").disabled = !selection;
  });
}

/** Shows what the colours in the 3D view mean. */
function showStructureLegend(prediction, state, schemes) {
  const { selection } = state;
  const scheme = schemes.find(({ name }) => name === state.colour);
  const legend = getElement("structure-legend");
  if (selection && !hasOnlySingleResidues(selection)) {
    const groups = selection.type === "block" ? selection.segments.map((segment) => [segment]) : [selection.segments];
    legend.textContent = "Selected: ";
    appendLegend(legend, groups.map((segments, index) => ({
      label: segments.length > 1 ? `${segments.length} segments` : formatSegments(segments, prediction),
      colour: `var(--${SELECTION_COLOURS[index]})`,
    })));
  } else {
    legend.textContent = `${scheme.label}: `;
    appendLegend(legend, scheme.legend);
  }
  if (state.all) appendLegend(legend, [{ label: "other models", colour: OTHER_MODEL_COLOUR }]);
  if (state.native) appendLegend(legend, [{ label: "native (thin)", colour: NATIVE_COLOUR }]);
  if (state.restraints) {
    appendLegend(legend, Object.entries(BOUND_COLOURS).map(([name, colour]) => ({ label: `${name} in model 1`, colour })));
  }
}

/** Shows the 3D section, and connects all of its controls that need no WebGL. */
function bindStructureControls(prediction, state, schemes, choices) {
  getElement("structure-section").hidden = false;
  bindSelect("model", state, "model", choices.model.map((number) => ({ name: number, label: `Model ${number}` })));
  bindSelect("colour", state, "colour", schemes);
  const checkboxIds = { sidechains: "side-chains", all: "all-models", native: "show-native", restraints: "show-bounds" };
  for (const [name, id] of Object.entries(checkboxIds)) bindCheckbox(id, state, name, choices[name]);
  state.subscribe(
    () => [state.colour, state.selection, state.all, state.native, state.restraints],
    () => showStructureLegend(prediction, state, schemes),
  );
  getElement("download-model").addEventListener("click", () => {
    const blob = new Blob([state.currentModel.pdbText], { type: "chemical/x-pdb" });
    downloadBlob(blob, `${prediction.name}_model_${state.model}.pdb`);
  });
}

/** Builds every view that `content` has data for. */
async function showReport(content) {
  showText(content);
  const prediction = await Prediction.decode(content);
  const { bounds, models, native } = prediction;
  const schemes = createColourSchemes(prediction);
  const layers = createMapLayers(prediction);
  const choices = {
    model: models.map((_, index) => index + 1),
    colour: schemes.map(({ name }) => name),
    map: layers.map(({ name }) => name),
    sidechains: [false, true],
    all: models.length > 1 ? [false, true] : [false],
    native: native && models.length ? [true, false] : [false],
    restraints: bounds.length ? [true, false] : [false],
  };
  const state = new PageState(prediction, choices);
  bindSelectionBar(prediction, state);
  appendTables(prediction, state);
  if (models.length) bindStructureControls(prediction, state, schemes, choices);
  new ChainView(prediction, state, schemes);
  if (layers.length) {
    getElement("map-section").hidden = false;
    bindSelect("layer", state, "map", layers);
    new MapView(prediction, state, layers);
  }
  if (models.length) new StructureView(prediction, state, schemes);
}

await showReport(JSON.parse(getElement("content").textContent));
await new Promise(requestAnimationFrame);
document.body.dataset.ready = "yes";
