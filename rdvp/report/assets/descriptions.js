// The text of the tooltip and the selection bar: a title, then one line for each value.

const STATE_NAMES = { H: "helix", E: "strand", C: "coil" };
const REGION_NAMES = { signal: "signal peptide", membrane: "in the membrane", disordered: "disordered" };

const formatAngstroms = (value) => `${value.toFixed(1)} Å`;
const computeMean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Returns `segments` as ranges of residues, such as `M1–K11, Q41`. */
function formatSegments(segments, prediction) {
  const formatSegment = (segment) => [...new Set(segment)].map((index) => prediction.formatResidue(index)).join("–");
  return segments.map(formatSegment).join(", ");
}

/** Returns the predicted CB–CB distance of a pair. The network predicts no value beyond the cap. */
function formatPredictedDistance(row, column, { maps, distanceCap }) {
  const mean = maps.distance(row, column);
  const sigma = maps.sigma(row, column);
  if (mean >= distanceCap) return `over ${distanceCap} Å`;
  if (maps.beyondCap(row, column)) return `probably over ${distanceCap} Å`;
  return `${mean.toFixed(1)} ± ${sigma ? formatAngstroms(sigma) : "under 0.1 Å"}`;
}

/** Describes the pair of residues at `row` and `column`. */
function describePair(row, column, prediction, state) {
  if (row === column) return describeResidue(row, prediction, state);
  const { maps, nativeAtoms } = prediction;
  const [rowName, columnName] = [row, column].map((index) => prediction.formatResidue(index));
  const chain = state.currentModel?.chain;
  const lines = [`${rowName} and ${columnName}`];
  if (chain) {
    const distance = measureDistance(chain.getAtom(row), chain.getAtom(column));
    lines.push(`CB–CB in model ${state.model}: ${formatAngstroms(distance)}`);
  }
  if (maps.distance) lines.push(`Predicted: ${formatPredictedDistance(row, column, prediction)}`);
  if (nativeAtoms) {
    const distance = measureDistance(nativeAtoms[row], nativeAtoms[column]);
    lines.push(`Native: ${Number.isNaN(distance) ? "unresolved" : formatAngstroms(distance)}`);
  }
  if (maps.contact) lines.push(`Contact probability: ${maps.contact(row, column).toFixed(2)}`);
  if (maps.alignedError) {
    lines.push(`Error at ${columnName}, aligned on ${rowName}: ${formatAngstroms(maps.alignedError(row, column))}`);
  }
  return lines;
}

/** Describes the residue at `index`. */
function describeResidue(index, prediction, state) {
  const { secondary, coverage, domains, regions } = prediction;
  const { confidence, comparison } = state.currentModel ?? {};
  const lines = [prediction.formatResidue(index)];
  if (confidence) lines.push(`Confidence: ${confidence[index].toFixed(0)}`);
  if (comparison) {
    const [deviation, lddt] = [comparison.deviation[index], comparison.lddt[index]];
    if (deviation === null) lines.push("Unresolved in the native");
    else lines.push(`Error: ${formatAngstroms(deviation)} from the native`);
    if (lddt !== null) lines.push(`True lDDT: ${lddt}`);
  }
  if (secondary) {
    const probabilities = Object.entries(STATE_NAMES).map(
      ([letter, name]) => `${name} ${secondary.probabilities[letter][index].toFixed(2)}`,
    );
    lines.push(`Predicted ${STATE_NAMES[secondary.states[index]]} (${probabilities.join(", ")})`);
    lines.push(`STR2 (13-state letter): ${secondary.str2[index]}`);
  }
  if (coverage) lines.push(`Aligned sequences: ${coverage[index].toLocaleString("en")}`);
  const domainIndex = prediction.findDomainIndex(index);
  if (domains.length > 1 && domainIndex >= 0) lines.push(`Domain ${domainIndex + 1}`);
  for (const { kind, first, last } of regions) {
    if (isInSegment(index + prediction.firstNumber, [first, last])) lines.push(`Region: ${REGION_NAMES[kind] ?? kind}`);
  }
  return lines;
}

/** Describes the map's block of the segments `rows` and `columns`. */
function describeBlock(rows, columns, prediction) {
  const { maps } = prediction;
  const lines = [`${formatSegments([rows], prediction)} against ${formatSegments([columns], prediction)}`];
  let contactCount = 0;
  let errorSum = 0;
  for (let row = rows[0]; row <= rows[1]; row++) {
    for (let column = columns[0]; column <= columns[1]; column++) {
      const isMirrorImage = row > column && isInSegment(column, rows) && isInSegment(row, columns);
      if (row !== column && !isMirrorImage && maps.contact?.(row, column) > 0.5) contactCount++;
      errorSum += maps.alignedError?.(row, column) ?? 0;
    }
  }
  if (maps.contact) lines.push(`Probable contacts: ${contactCount}`);
  if (maps.alignedError) {
    lines.push(`Mean aligned error: ${formatAngstroms(errorSum / countResidues(rows) / countResidues(columns))}`);
  }
  return lines;
}

/** Describes any `selection` but null. */
function describeSelection(selection, prediction, state) {
  const { type, segments } = selection;
  if (type === "pair") return describePair(segments[0][0], segments[1][0], prediction, state);
  if (type === "block") return describeBlock(...segments, prediction);
  const indices = [...Array(prediction.length).keys()].filter((index) => getSelectionColour(selection, index));
  if (indices.length === 1) return describeResidue(indices[0], prediction, state);
  const lines = [formatSegments(segments, prediction), `${indices.length} residues`];
  const confidence = state.currentModel?.confidence;
  if (confidence) lines.push(`Mean confidence: ${computeMean(indices.map((index) => confidence[index])).toFixed(0)}`);
  return lines;
}
