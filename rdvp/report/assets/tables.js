// The tables of models, scores, domains, regions, templates and the user's restraints.

const formatPercent = (fraction) => `${(100 * fraction).toFixed(0)}%`;

/** Appends a titled table unless `rows` is empty. A cell is text, a number or an element. */
function appendTable(id, title, headers, rows, note = "") {
  if (!rows.length) return;
  const section = appendElement(getElement("details"), "section");
  appendElement(section, "h2", { textContent: title });
  if (note) appendElement(section, "p", { className: "note", textContent: note });
  const table = appendElement(appendElement(section, "div", { className: "scrollable" }), "table", { id });
  const headerRow = table.createTHead().insertRow();
  for (const textContent of headers) appendElement(headerRow, "th", { textContent, scope: "col" });
  const body = table.createTBody();
  for (const cells of rows) {
    const row = body.insertRow();
    for (const cell of cells) row.insertCell().append(cell);
  }
}

/** Returns a button that selects `selection`, labelled with its residues. */
function createSelectionButton(selection, prediction, state) {
  const button = document.createElement("button");
  button.textContent = formatSegments(selection.segments, prediction);
  button.addEventListener("click", () => state.update({ selection }));
  return button;
}

/** Appends the table of models, each with a radio button that chooses it. */
function appendModelTable({ models }, state) {
  const rows = models.map((model, index) => {
    const number = index + 1;
    const label = document.createElement("label");
    const radio = appendElement(label, "input", { type: "radio", name: "model", autocomplete: "off" });
    label.append(` ${number}`);
    radio.addEventListener("change", () => state.update({ model: number }));
    state.subscribe(() => state.model, () => { radio.checked = state.model === number; });
    return [
      label,
      model.predictedTm?.toFixed(2) ?? "unknown",
      model.confidence ? computeMean(model.confidence).toFixed(0) : "unknown",
      model.energy.toFixed(0),
      model.cluster,
      model.refined ? "all" : "backbone",
    ];
  });
  appendTable("models", "Models", ["Model", "Predicted TM", "Confidence", "Energy", "Cluster", "Atoms"], rows);
}

/** Returns the range of distances that a restraint allows. */
function formatBoundRange({ min_distance: minDistance, max_distance: maxDistance }) {
  if (maxDistance === null) return `${minDistance} Å or more`;
  return minDistance ? `${minDistance} to ${maxDistance} Å` : `up to ${maxDistance} Å`;
}

/** Returns a restraint's distance, and the atom that was measured if the model lacks its own. */
function formatMeasurement({ atom, distance, measured_atom: measuredAtom = atom }) {
  return `${formatAngstroms(distance)}${measuredAtom === atom ? "" : ` (${measuredAtom})`}`;
}

/** Appends the table of the user's restraints, the violated ones first. */
function appendBoundTable(prediction, state) {
  const { bounds, models } = prediction;
  const rows = bounds.toSorted((a, b) => a.satisfied - b.satisfied).map((bound) => [
    createSelectionButton(createPairSelection(...prediction.getBoundIndices(bound)), prediction, state),
    bound.atom,
    formatBoundRange(bound),
    ...(models.length ? [formatMeasurement(bound), bound.satisfied ? "satisfied" : "violated"] : []),
  ]);
  const satisfiedCount = bounds.filter(({ satisfied }) => satisfied).length;
  const headers = ["Residues", "Atom", "Bound", ...(models.length ? ["In model 1", "Status"] : [])];
  const note = `Model 1 satisfies ${satisfiedCount} of ${bounds.length}. They guided the folding, so that is no independent check.`;
  appendTable("bounds", "Your restraints", headers, rows, models.length ? note : "");
}

/** Appends every table for which `prediction` has rows. */
function appendTables(prediction, state) {
  const { domains, regions, scores, templates } = prediction;
  const createButton = (numberRanges) =>
    createSelectionButton(createResidueSelection(prediction.toSegments(numberRanges)), prediction, state);
  appendModelTable(prediction, state);
  appendTable("scores", "Against the native", ["Score", "Value"], scores);

  const hasDomainScores = domains.some((domain) => Number.isFinite(domain.predicted_tm));
  const domainRows = domains.map((domain, index) => [
    index + 1,
    createButton(domain.residues),
    ...(hasDomainScores ? [domain.predicted_tm?.toFixed(2) ?? "unknown"] : []),
  ]);
  const domainHeaders = ["Domain", "Residues", ...(hasDomainScores ? ["Predicted TM"] : [])];
  if (domains.length > 1) appendTable("domains", "Domains", domainHeaders, domainRows);

  const regionRows = regions.map(({ kind, first, last }) => [REGION_NAMES[kind] ?? kind, createButton([[first, last]])]);
  appendTable("regions", "Regions", ["Type", "Residues"], regionRows);

  const templateRows = templates.map(({ name, identity, coverage, residues }) => {
    const cell = residues?.length ? Object.assign(createButton(residues), { textContent: name }) : name;
    return [cell, formatPercent(identity), formatPercent(coverage)];
  });
  appendTable("templates", "Templates", ["Template", "Identity", "Coverage"], templateRows);
  appendBoundTable(prediction, state);
}
