// The order of the steps, and the part of the URL that keeps the current one across a reload.

const STEP_DESCRIBERS = {
  forward: describeForwardStep,
  cost: describeCostStep,
  error: (layer) => (layer === LAST_LAYER ? describeOutputErrorStep() : describeHiddenErrorStep(layer)),
  sum: describeSumStep,
  gradient: describeGradientStep,
  update: describeUpdateStep,
};

/** Return the phases in order. Θ notation repeats those with `isInLoop` for each example. */
function listPhases() {
  const isInLoop = isTheta();
  const getGradientSymbol = isTheta() ? symbols.gradient : (layer) => `∇${symbols.weights(layer)}`;
  return [
    { name: "forward", label: "Forward", layers: FORWARD_LAYERS, getSymbol: symbols.a, isInLoop },
    { name: "cost", label: "Cost", layers: [LAST_LAYER], getSymbol: symbols.cost, isInLoop },
    { name: "error", label: "Errors", layers: BACKWARD_LAYERS, getSymbol: symbols.delta, isInLoop },
    isTheta() && { name: "sum", label: "Add up", layers: BACKWARD_LAYERS, getSymbol: (layer) => `Δ^{(${layer})}`, isInLoop },
    { name: "gradient", label: "Gradients", layers: BACKWARD_LAYERS, getSymbol: getGradientSymbol, isInLoop: false },
    { name: "update", label: "Update", layers: [1], getSymbol: () => (isTheta() ? "Θ" : "W,b"), isInLoop: false },
  ].filter(Boolean);
}

/** Return every step from first to last, each as the fields of `state` that identify it. */
function listSteps() {
  const listPhaseSteps = (isInLoop) => listPhases()
    .filter((phase) => phase.isInLoop === isInLoop)
    .flatMap(({ name, layers }) => layers.map((layer) => ({ phase: name, layer })));
  const iterations = trace.rows.shown.flatMap((_, example) => listPhaseSteps(true).map((step) => ({ ...step, example })));
  return [...iterations, ...listPhaseSteps(false)];
}

const matchesState = (fields) => Object.entries(fields).every(([key, value]) => state[key] === value);

function saveState() {
  if (location.protocol === "about:") return; // a notebook's frame has no URL of its own
  const { selection, ...fields } = state;
  const parameters = new URLSearchParams(fields);
  if (selection) {
    const indices = [selection.layer, selection.unit, selection.source].filter((index) => index != null);
    parameters.set("selection", indices.join("."));
  }
  try {
    history.replaceState(null, "", `#${parameters}`);
  } catch {
    // Browsers limit how often the history may change, such as while an arrow key is held down.
  }
}

/** Restore the fields of `state` from the URL, except those that this trace does not have. */
function restoreState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (["batch", "theta"].includes(parameters.get("notation"))) state.notation = parameters.get("notation");
  const example = Number(parameters.get("example"));
  if (example in trace.rows.shown) state.example = example;
  const phase = parameters.get("phase");
  const layer = Number(parameters.get("layer"));
  if (listSteps().some((step) => step.phase === phase && step.layer === layer)) Object.assign(state, { phase, layer });

  const [selectedLayer, unit, source] = (parameters.get("selection") ?? "").split(".").map(Number);
  const { units, W } = trace.layers[selectedLayer] ?? {};
  if (units && unit in units.shown && (source === undefined || (W && source in W))) {
    state.selection = { layer: selectedLayer, unit, source };
  }
}
