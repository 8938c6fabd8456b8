// The tracks along the chain. A track is `{caption, legend, heightPx, bars}`, and a bar is
// `{segment, bottom, height, colour}`, with `bottom` and `height` as fractions of the track's.

const STATE_COLOURS = { H: "#cc3c6e", E: "#ebaf1e", C: "var(--coil)" };
const REGION_COLOURS = { signal: "#8e6bc9", membrane: "#c98a2b", disordered: MISSING_COLOUR };
const PLAIN_BAR_COLOUR = "#6e8296";
const MAX_TRACK_ERROR = 10;
const TRACK_HEIGHT_PX = 44;
const SEGMENT_TRACK_HEIGHT_PX = 12;

/** Returns the tracks that apply to `prediction` and `model`. */
function createTracks(prediction, model, modelNumber) {
  const { confidenceBands, coverage, domains, regions, secondary, templates } = prediction;
  const tracks = [];
  const addValueTrack = (caption, values, maxValue, getColour) => {
    const bars = values.map((value, index) => {
      const height = value === null ? 0.1 : Math.min(1, value / maxValue);
      return { segment: [index, index], bottom: 0, height, colour: getColour(value) };
    });
    tracks.push({ caption, legend: [], heightPx: TRACK_HEIGHT_PX, bars });
  };
  const addSegmentTrack = (caption, groups) => {
    const bars = groups.flatMap(({ residues, colour }) =>
      prediction.toSegments(residues).map((segment) => ({ segment, bottom: 0, height: 1, colour })));
    tracks.push({ caption, legend: groups.filter(({ label }) => label), heightPx: SEGMENT_TRACK_HEIGHT_PX, bars });
  };

  const getLddtColour = (value) => getBandColour(confidenceBands, value);
  if (model?.confidence) {
    addValueTrack(`Confidence of model ${modelNumber} (predicted lDDT, 0 to 100)`, model.confidence, 100, getLddtColour);
  }
  if (model?.comparison) {
    const { deviation, lddt } = model.comparison;
    addValueTrack("True lDDT, against the native (0 to 100)", lddt, 100, getLddtColour);
    const caption = `Error: the distance of each CA from the superposed native's (0 to ${MAX_TRACK_ERROR} Å)`;
    addValueTrack(caption, deviation, MAX_TRACK_ERROR, (value) => getBandColour(ERROR_BANDS, value));
  }
  if (secondary) tracks.push(createSecondaryTrack(secondary));
  if (domains.length > 1) {
    const groups = domains.map(({ residues }, index) => ({ residues, label: index + 1, colour: getDomainColour(index) }));
    addSegmentTrack("Domains:", groups);
  }
  if (regions.length) {
    const groups = [...Map.groupBy(regions, ({ kind }) => kind)].map(([kind, sameKindRegions]) => ({
      residues: sameKindRegions.map(({ first, last }) => [first, last]),
      label: REGION_NAMES[kind] ?? kind,
      colour: REGION_COLOURS[kind] ?? PLAIN_BAR_COLOUR,
    }));
    addSegmentTrack("Regions:", groups);
  }
  for (const { name, residues } of templates) {
    if (residues) addSegmentTrack(`Template ${name}`, [{ residues, colour: PLAIN_BAR_COLOUR }]);
  }
  if (coverage) {
    const maxCount = Math.max(...coverage);
    addValueTrack(`Aligned sequences (0 to ${maxCount.toLocaleString("en")})`, coverage, maxCount, () => PLAIN_BAR_COLOUR);
  }
  return tracks;
}

/** Returns the track of the predicted states, above their stacked probabilities. */
function createSecondaryTrack({ states, probabilities }) {
  const bars = [...states].flatMap((state, index) => {
    const segment = [index, index];
    const stack = [{ segment, bottom: 0.84, height: 0.16, colour: STATE_COLOURS[state] }];
    let bottom = 0;
    for (const [letter, colour] of Object.entries(STATE_COLOURS)) {
      const height = 0.76 * probabilities[letter][index];
      stack.push({ segment, bottom, height, colour });
      bottom += height;
    }
    return stack;
  });
  const legend = Object.entries(STATE_NAMES).map(([letter, label]) => ({ label, colour: STATE_COLOURS[letter] }));
  return { caption: "Predicted secondary structure, above its probabilities:", legend, heightPx: TRACK_HEIGHT_PX, bars };
}
