// The maps to choose from. A layer's `createSampler(model)` returns a function from a row and a
// column to the colour's intensity: 0 to 1, or NaN for an unresolved residue.

const MAX_SIGMA = 6;
const MAX_DISTANCE_ERROR = 10;

/** Returns the labels of a colour scale from 0 to `maxValue` Å. */
const createScaleLabels = (maxValue) => ["0 Å", `${maxValue / 2} Å`, `${maxValue} Å or more`];

/** Returns the layers that apply to `prediction`, the default first. */
function createMapLayers(prediction) {
  const { distanceCap, maps, maxAlignedError, models, nativeAtoms } = prediction;
  const getModelAtoms = (model) => model.chain.residues.map((_, index) => model.chain.getAtom(index));
  const distanceScale = { ramp: "blue", scaleLabels: createScaleLabels(distanceCap), isReversed: true };
  const createSplitSampler = (atoms) => (row, column) => {
    const distance = row > column ? measureDistance(atoms[row], atoms[column]) : maps.distance(row, column);
    return 1 - distance / distanceCap;
  };
  const layers = [
    nativeAtoms && maps.distance && {
      name: "native",
      label: "Predicted and native",
      explanation: "CB–CB distances: predicted above the diagonal, the native's below it. Grey is unresolved.",
      ...distanceScale,
      createSampler: () => createSplitSampler(nativeAtoms),
    },
    maps.alignedError && {
      name: "pae",
      label: "Aligned error (PAE)",
      explanation:
        "The first model's expected error at the column's residue, when it is superposed on the row's. " +
        "A low error between two parts means that their relative position is reliable.",
      ramp: "green",
      scaleLabels: createScaleLabels(maxAlignedError),
      isReversed: true,
      createSampler: () => (row, column) => 1 - maps.alignedError(row, column) / maxAlignedError,
    },
    maps.distance && {
      name: "distance",
      label: "Predicted distance",
      explanation: "The predicted distance between the CB atoms of two residues (CA in glycine).",
      ...distanceScale,
      createSampler: () => (row, column) => 1 - maps.distance(row, column) / distanceCap,
    },
    maps.sigma && {
      name: "sigma",
      label: "Error bar (sigma)",
      explanation:
        "Sigma is the standard deviation of a predicted distance. " +
        `It is also small for a pair that is surely over ${distanceCap} Å apart.`,
      ramp: "red",
      scaleLabels: createScaleLabels(MAX_SIGMA),
      createSampler: () => (row, column) => maps.sigma(row, column) / MAX_SIGMA,
    },
    maps.contact && {
      name: "contact",
      label: "Contact probability",
      explanation: "The probability that the CB atoms of two residues are under 8 Å apart.",
      ramp: "blue",
      scaleLabels: ["0", "0.5", "1"],
      createSampler: () => maps.contact,
    },
    models.length && maps.distance && {
      name: "model",
      label: "Predicted and model",
      explanation: "CB–CB distances: predicted above the diagonal, the chosen model's below it.",
      ...distanceScale,
      createSampler: (model) => createSplitSampler(getModelAtoms(model)),
    },
    models.length && nativeAtoms && {
      name: "error",
      label: "Model's distance error",
      explanation: "How far the chosen model's CB–CB distances are from the native's. Grey is unresolved.",
      ramp: "red",
      scaleLabels: createScaleLabels(MAX_DISTANCE_ERROR),
      createSampler: (model) => {
        const atoms = getModelAtoms(model);
        return (row, column) => {
          const nativeDistance = measureDistance(nativeAtoms[row], nativeAtoms[column]);
          return Math.abs(measureDistance(atoms[row], atoms[column]) - nativeDistance) / MAX_DISTANCE_ERROR;
        };
      },
    },
  ];
  return layers.filter(Boolean);
}
