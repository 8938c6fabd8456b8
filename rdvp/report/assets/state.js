// The state that all views share, and its copy in the address and the browser's history.

const HISTORY_DELAY_MS = 150;

/**
 * Holds `selection`, `hover` (the indices under the pointer), `dragSelection` (a selection that is
 * being dragged), `error` (why the last text was no selection), and the options.
 */
class PageState {
  selection = null;
  dragSelection = null;
  hover = [];
  error = "";
  /** The 3D camera and the map's window. The history holds them; the address does not. */
  viewports = { ...history.state };
  #prediction;
  #choices;
  #listeners = [];
  #historyTimer;

  /** `choices` lists the permitted values of each option, the default first. */
  constructor(prediction, choices) {
    this.#prediction = prediction;
    this.#choices = choices;
    this.#readAddress();
    addEventListener("hashchange", () => {
      this.#readAddress();
      this.#notify();
    });
    darkModeQuery.addEventListener("change", () => this.#notify());
  }

  /** The chosen model's record, if there are models. */
  get currentModel() {
    return this.#prediction.models[this.model - 1];
  }

  /** The selection that the 2D views mark. */
  get markedSelection() {
    return this.dragSelection ?? this.selection;
  }

  /** Calls `listener` now and after each change of the values that `getInputs` returns. */
  subscribe(getInputs, listener) {
    let previousKey;
    const update = () => {
      const key = JSON.stringify([getInputs()]);
      if (key === previousKey) return;
      previousKey = key;
      listener();
    };
    this.#listeners.push(update);
    update();
  }

  /** Sets options or the selection, and stores them in the address. */
  update(changes) {
    Object.assign(this, { error: "", dragSelection: null }, changes);
    this.#writeAddress();
    this.#notify();
  }

  /** Selects what `text` names, or sets `error`. */
  selectText(text) {
    this.update(this.#tryParse(text));
  }

  /** Marks the residues at `indices` in every view, and shows `tooltipLines` at `event`. */
  setHover(indices, tooltipLines = [], event = null) {
    Object.assign(this, { hover: indices, dragSelection: null });
    setTooltip(tooltipLines, event);
    this.#notify();
  }

  /** Marks `selection` while it is being dragged. */
  setDragSelection(selection) {
    Object.assign(this, { hover: [], dragSelection: selection });
    setTooltip([]);
    this.#notify();
  }

  /** Stores a view's `viewport`, so that Back and Reload restore it. */
  saveViewport(name, viewport) {
    if (JSON.stringify(viewport) === JSON.stringify(this.viewports[name])) return;
    this.viewports[name] = viewport;
    clearTimeout(this.#historyTimer);
    this.#historyTimer = setTimeout(() => this.#replaceHistoryEntry(), HISTORY_DELAY_MS);
  }

  #notify() {
    for (const listener of this.#listeners) listener();
  }

  #tryParse(text, type) {
    try {
      return { selection: parseSelection(text, this.#prediction, type), error: "" };
    } catch (error) {
      if (error instanceof SelectionError) return { selection: null, error: error.message };
      throw error;
    }
  }

  #readAddress() {
    const parameters = new URLSearchParams(location.hash.slice(1));
    for (const [name, values] of Object.entries(this.#choices)) {
      this[name] = values.find((value) => String(value) === parameters.get(name)) ?? values[0];
    }
    const type = SELECTION_TYPES.find((name) => parameters.has(name));
    Object.assign(this, this.#tryParse(type ? parameters.get(type) : "", type));
  }

  #writeAddress() {
    const { selection } = this;
    const fields = selection ? [`${selection.type}=${formatSelection(selection, this.#prediction)}`] : [];
    for (const [name, values] of Object.entries(this.#choices)) {
      if (this[name] !== values[0]) fields.push(`${name}=${this[name]}`);
    }
    this.#replaceHistoryEntry(`#${fields.join("&")}`);
  }

  #replaceHistoryEntry(address) {
    try {
      history.replaceState(this.viewports, "", address);
    } catch (error) {
      // A notebook's sandboxed frame has no address, and Safari limits the rate of changes.
      if (error.name !== "SecurityError") throw error;
    }
  }
}
