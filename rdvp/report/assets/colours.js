// Colour schemes of residues. Each is `{name, label, legend, getColour(index, model)}`.

const MISSING_COLOUR = "#9aa3ad";
const NATIVE_COLOUR = "#7d8792";
const OTHER_MODEL_COLOUR = "#b39ddb";
const BOUND_COLOURS = { satisfied: "#12a5a0", violated: "#e5322d" };
const DOMAIN_COLOURS = ["#4477aa", "#ee7733", "#228833", "#aa3377", "#ccbb44", "#66ccee", "#ee6677"];
const POSITION_STOPS = ["#3b4cc0", "#2ab0d0", "#4cbb5a", "#f0c828", "#e0442e"];
/** `[minimum in Å, label, colour]` of a residue's deviation from the native. */
const ERROR_BANDS = [
  [8, "8 Å or more", "#b2182b"],
  [4, "4 to 8 Å", "#f0764b"],
  [2, "2 to 4 Å", "#f2cf5b"],
  [1, "1 to 2 Å", "#7fbfdc"],
  [0, "under 1 Å", "#2c6fb3"],
];

const getDomainColour = (domainIndex) => DOMAIN_COLOURS[domainIndex % DOMAIN_COLOURS.length] ?? MISSING_COLOUR;
const createBandLegend = (bands) => bands.map(([, label, colour]) => ({ label, colour }));

/** Returns `[red, green, blue]` of a `#rrggbb` colour. */
const parseColour = (colour) => [1, 3, 5].map((offset) => parseInt(colour.slice(offset, offset + 2), 16));

/** Returns the colour of the first of `bands` that `value` reaches. Null is a missing value. */
function getBandColour(bands, value) {
  return value === null ? MISSING_COLOUR : bands.find(([minValue]) => value >= minValue)[2];
}

/** Returns the colour of a user's restraint, by whether the first model satisfies it. */
function getBoundColour({ satisfied }) {
  if (satisfied === true) return BOUND_COLOURS.satisfied;
  return satisfied === false ? BOUND_COLOURS.violated : MISSING_COLOUR;
}

/** Returns `[red, green, blue]` at `fraction` (0 to 1) along evenly spaced `#rrggbb` `stops`. */
function interpolateColour(stops, fraction) {
  const position = fraction * (stops.length - 1);
  const lowerIndex = Math.min(Math.floor(position), stops.length - 2);
  const [lower, upper] = stops.slice(lowerIndex, lowerIndex + 2).map(parseColour);
  return lower.map((value, channel) => Math.round(value + (position - lowerIndex) * (upper[channel] - value)));
}

/** Returns the schemes that apply to `prediction`, the default first. */
function createColourSchemes(prediction) {
  const { confidenceBands, domains, length, models } = prediction;
  const schemes = [
    models[0]?.comparison && {
      name: "error",
      label: "Error",
      legend: [...createBandLegend(ERROR_BANDS).reverse(), { label: "unresolved", colour: MISSING_COLOUR }],
      getColour: (index, model) => getBandColour(ERROR_BANDS, model.comparison.deviation[index]),
    },
    models[0]?.confidence && {
      name: "confidence",
      label: "Confidence",
      legend: createBandLegend(confidenceBands),
      getColour: (index, model) => getBandColour(confidenceBands, model.confidence[index]),
    },
    {
      name: "position",
      label: "Position",
      legend: [
        { label: "N terminus", colour: POSITION_STOPS[0] },
        { label: "middle", colour: POSITION_STOPS[2] },
        { label: "C terminus", colour: POSITION_STOPS.at(-1) },
      ],
      getColour: (index) => `rgb(${interpolateColour(POSITION_STOPS, index / (length - 1))})`,
    },
    domains.length > 1 && {
      name: "domain",
      label: "Domain",
      legend: domains.map((_, domainIndex) => ({ label: domainIndex + 1, colour: getDomainColour(domainIndex) })),
      getColour: (index) => getDomainColour(prediction.findDomainIndex(index)),
    },
  ];
  return schemes.filter(Boolean);
}
