// A selection is `{type, segments}`, or null. Each segment is `[first, last]`, in indices.
// The types are "pair" (two residues), "block" (a map's rows, then its columns) and "residues".

const SELECTION_TYPES = ["pair", "block", "residues"];
const SELECTION_COLOURS = ["first-selection", "second-selection"];

/** Text that is no valid selection. The message is for the user. */
class SelectionError extends Error {}

const createSegment = (a, b) => [Math.min(a, b), Math.max(a, b)];
const isInSegment = (index, [first, last]) => first <= index && index <= last;
const countResidues = ([first, last]) => last - first + 1;
const createResidueSelection = (segments) => ({ type: "residues", segments });

/** Returns the selection of the segments `rows` and `columns` of a map. */
function createMapSelection(rows, columns) {
  const isPair = countResidues(rows) === 1 && countResidues(columns) === 1;
  return { type: isPair ? "pair" : "block", segments: [rows, columns] };
}

/** Returns the selection of the residues at two indices. */
const createPairSelection = (row, column) => createMapSelection([row, row], [column, column]);

/** Returns the name of the CSS colour of a selection's segment. */
function getSegmentColour(selection, segmentIndex) {
  return SELECTION_COLOURS[selection.type === "residues" ? 0 : segmentIndex];
}

/** Returns the name of the CSS colour of the residue at `index`, or null if it is not selected. */
function getSelectionColour(selection, index) {
  const segmentIndex = selection?.segments.findIndex((segment) => isInSegment(index, segment)) ?? -1;
  return segmentIndex < 0 ? null : getSegmentColour(selection, segmentIndex);
}

/** Returns whether `selection` is a residue or a pair, which are labelled one by one. */
function hasOnlySingleResidues(selection) {
  return selection.segments.length <= 2 && selection.segments.every(([first, last]) => first === last);
}

/** Returns the index of a residue that is written as `11` or `K11`. */
function parseResidue(text, prediction) {
  const { firstNumber, length, sequence } = prediction;
  const [, letter, digits] = text.toUpperCase().match(/^([A-Z]?)(\d+)$/) ?? [];
  if (!digits) throw new SelectionError(`"${text}" is not a residue such as ${prediction.formatResidue(0)}.`);
  const index = Number(digits) - firstNumber;
  if (index < 0 || index >= length) {
    throw new SelectionError(`Residue ${digits} is outside ${firstNumber}–${firstNumber + length - 1}.`);
  }
  if (letter && letter !== sequence[index]) {
    throw new SelectionError(`Residue ${digits} is ${sequence[index]}, not ${letter}.`);
  }
  return index;
}

/** Parses text such as `K11`, `11,41` or `5-20, 40-50`. Two items are a pair or a block by default. */
function parseSelection(text, prediction, type = null) {
  const items = text.replace(/\s*[-–]\s*/g, "-").split(/(?:[\s,;]|\band\b)+/).filter(Boolean);
  const segments = items.map((item) => {
    const residues = item.match(/^(\w+)-(\w+)$/)?.slice(1) ?? [item];
    const indices = residues.map((residue) => parseResidue(residue, prediction));
    return createSegment(indices[0], indices.at(-1));
  });
  if (!segments.length) return null;
  if (segments.length === 2 && type !== "residues") return createMapSelection(...segments);
  return createResidueSelection(segments);
}

/** Returns the text that `parseSelection` reads. */
function formatSelection(selection, prediction) {
  const formatSegment = (segment) => [...new Set(segment)].map((index) => index + prediction.firstNumber).join("-");
  return selection?.segments.map(formatSegment).join(",") ?? "";
}
