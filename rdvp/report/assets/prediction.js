// Decodes the JSON of page_content.py. An index counts from 0; a residue number is the protein's.

const CARTOON_STATES = { H: "h", E: "s" };

/** Returns a `Response` with the bytes that `page_content._compress` encoded. */
function decompress(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

/** Returns the distance in Å between two `{x, y, z}`, or NaN if one is missing. */
function measureDistance(a, b) {
  return a && b ? Math.sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2 + (a.z - b.z) ** 2) : NaN;
}

/** Renumbers a PDB file's residues from 1. 3Dmol.js cannot read a number of over 9999. */
function renumberResidues(pdbText) {
  let previousField = null;
  let number = 0;
  return pdbText.replace(/^(ATOM.{18})(.{4})/gm, (_, prefix, field) => {
    if (field !== previousField) number++;
    previousField = field;
    return prefix + String(number).padStart(4);
  });
}

/** Returns the index of the residue of an atom of a `Chain`. */
const getResidueIndex = (atom) => atom.resi - 1;

/** A structure, which is parsed at its first use. */
class Chain {
  #pdbText;
  #states;
  #residues;

  /** The residues of `pdbText` are numbered from 1. `states` has H, E or C for each. */
  constructor(pdbText, states) {
    this.#pdbText = pdbText;
    this.#states = states;
  }

  /** For each index, the residue's 3Dmol.js atoms by name. */
  get residues() {
    this.#residues ??= this.#parse();
    return this.#residues;
  }

  /** Returns the atoms of the residues whose index passes `isIncluded`. */
  getAtoms(isIncluded = () => true) {
    return this.residues.filter((_, index) => isIncluded(index)).flatMap(Object.values);
  }

  /** Returns the atom `name` of a residue; failing that its CB; failing that its CA. */
  getAtom(index, name = "CB") {
    const residue = this.residues[index];
    return residue[name] ?? residue.CB ?? residue.CA;
  }

  #parse() {
    const options = { noSecondaryStructure: true, noComputeSecondaryStructure: true };
    const residues = Array.from(this.#states, () => ({}));
    $3Dmol.Parsers.pdb(this.#pdbText, options)[0].forEach((atom, atomIndex) => {
      const index = getResidueIndex(atom);
      const state = this.#states[index];
      atom.index = atomIndex;
      atom.ss = CARTOON_STATES[state] ?? "c";
      atom.ssbegin = state !== this.#states[index - 1];
      atom.ssend = state !== this.#states[index + 1];
      residues[index][atom.atom] = atom;
    });
    return residues;
  }
}

/** The page's content, with `maps` as functions of two indices and a `chain` for each model. */
class Prediction {
  /** Returns the decoded `content`. */
  static async decode(content) {
    const prediction = Object.assign(new Prediction(), content, { length: content.sequence.length });
    const decodeModel = async (model) => {
      model.pdbText = await decompress(model.pdb).text();
      model.chain = new Chain(renumberResidues(model.pdbText), model.states);
      if (!model.comparison) return;
      model.nativeChain = new Chain(await decompress(model.comparison.pdb).text(), "C".repeat(prediction.length));
    };
    const decodeMap = async ([name, { data, itemSize, scale }]) => {
      const buffer = await decompress(data).arrayBuffer();
      const levels = itemSize === 1 ? new Uint8Array(buffer) : new Uint16Array(buffer);
      const { length } = prediction;
      prediction.maps[name] = (row, column) => levels[row * length + column] / scale;
    };
    await Promise.all([...content.models.map(decodeModel), ...Object.entries(content.maps).map(decodeMap)]);
    prediction.nativeAtoms = content.native?.betaCoords.map(([x, y, z]) => (x === null ? null : { x, y, z }));
    return prediction;
  }

  /** Returns a residue's letter and number, such as K11. */
  formatResidue(index) {
    return `${this.sequence[index]}${index + this.firstNumber}`;
  }

  /** Converts a list of `[first, last]` from residue numbers to indices. */
  toSegments(numberRanges) {
    return numberRanges.map((range) => range.map((number) => number - this.firstNumber));
  }

  /** Returns the indices of the two residues of a user's restraint. */
  getBoundIndices(bound) {
    return [bound.residue1 - this.firstNumber, bound.residue2 - this.firstNumber];
  }

  /** Returns the index of the domain that has the residue at `index`, or -1. */
  findDomainIndex(index) {
    const containsResidue = (range) => isInSegment(index + this.firstNumber, range);
    return this.domains.findIndex(({ residues }) => residues.some(containsResidue));
  }
}
