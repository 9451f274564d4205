// The diagram of the network, with what has been computed up to the current step.

const RADIUS = 20;
const LABEL_OFFSET = RADIUS + 9;
const LABEL_LINE_HEIGHT = 14;
const MAX_NAME_LINE_LENGTH = 16;
const MAX_NAME_LINE_COUNT = 3;
const MIN_LAYER_GAP = 62;
const MIN_LABELED_LAYER_GAP = 76;

const isValueKnown = (layer) => state.phase !== "forward" || layer <= state.layer;

function isDeltaKnown(layer) {
  if (layer === 0 || ["forward", "cost"].includes(state.phase)) return false;
  return state.phase !== "error" || layer >= state.layer;
}

/** Return the role that the weights into `layer` have in this step, or false. */
function getWeightRole(layer) {
  if (state.phase === "forward") return layer === state.layer && "forward";
  if (state.phase === "error") return layer === state.layer + 1 && "backward";
  return (state.phase === "update" || (state.phase !== "cost" && layer === state.layer)) && "gradient";
}

/** Return the values that the widths of the lines into `layer` show. */
function getLineValues(layer) {
  const { W, Delta, gradient } = trace.layers[layer];
  if (getWeightRole(layer) !== "gradient") return W;
  return state.phase === "sum" ? Delta[state.example] : gradient;
}

/** Split a name into lines after its separators. No character is dropped. */
function wrapName(name) {
  const lines = [""];
  for (const word of name.split(/(?<=[\s_=\-/.])/)) {
    const isFull = lines.at(-1).endsWith("=") || (lines.at(-1) + word).length > MAX_NAME_LINE_LENGTH;
    if (lines.at(-1) && isFull) lines.push(word);
    else lines[lines.length - 1] += word;
  }
  return name.length <= MAX_NAME_LINE_LENGTH ? [name] : lines;
}

/** Return the lines beside a neuron, each as [CSS class, text]. */
function listLabelLines(layer, unit, showsNames, showsTarget) {
  const { names, rawValues, rawTargets } = trace.layers[layer];
  const lines = showsNames && names ? wrapName(names[unit]).map((line) => ["name", line]) : [];
  const rawInput = layer === 0 && showsNames && rawValues?.[state.example][unit];
  if (rawInput) lines.push(["raw", rawInput.replace(/^-/, "−")]);
  if (layer === LAST_LAYER && showsTarget && hasTargetPerOutput()) {
    lines.push(["target", `y = ${formatSigns(String(Number(trace.Y[state.example][unit].toPrecision(3))))}`]);
    if (rawTargets) lines.push(["raw", `(${formatSigns(rawTargets[state.example][unit])})`]);
  }
  return lines;
}

const textMeasurer = document.createElement("canvas").getContext("2d");

/** Return the space that the labels of the input or the output layer need. */
function measureMargin(layer, showsNames) {
  textMeasurer.font = `13px ${getComputedStyle(document.body).fontFamily}`;
  const lines = trace.layers[layer].units.shown.flatMap((_, unit) => listLabelLines(layer, unit, showsNames, true));
  return Math.max(RADIUS + 20, ...lines.map(([, text]) => LABEL_OFFSET + 4 + textMeasurer.measureText(text).width));
}

/** Return whether the names fit beside their neurons. If not, the table of values lists them. */
function canShowNames(availableWidth) {
  const names = [0, LAST_LAYER].flatMap((layer) => trace.layers[layer].names ?? []);
  const width = measureMargin(0, true) + measureMargin(LAST_LAYER, true) + MIN_LABELED_LAYER_GAP * LAST_LAYER;
  return width <= availableWidth && names.every((name) => wrapName(name).length <= MAX_NAME_LINE_COUNT);
}

function computeGeometry(availableWidth) {
  const showsNames = canShowNames(availableWidth);
  const hasExtras = trace.layers.some(({ G, normalization }) => G || normalization);
  const headerHeight = hasExtras ? 54 : 40;
  // A layer has a slot for its bias unit and for each neuron, and half a slot for "+ n more".
  const countBiasSlots = (layer) => (layer < LAST_LAYER ? 1 : 0);
  const slotCounts = trace.layers.map(({ units }, layer) =>
    units.shown.length + countBiasSlots(layer) + (isExcerpt(units) ? 0.5 : 0));
  const maxSlotCount = Math.max(...slotCounts);
  const slotHeight = clamp(290 / maxSlotCount, 66, 86);
  const leftMargin = measureMargin(0, showsNames);
  const margins = leftMargin + measureMargin(LAST_LAYER, showsNames);
  const gap = clamp((availableWidth - margins) / LAST_LAYER, MIN_LAYER_GAP, 260);
  const width = Math.max(availableWidth, margins + gap * LAST_LAYER);
  return {
    showsNames,
    width,
    height: headerHeight + 8 + slotHeight * maxSlotCount,
    getX: (layer) => leftMargin + (width - margins - gap * LAST_LAYER) / 2 + gap * layer,
    /** Unit -1 is the bias unit. */
    getY: (layer, unit) =>
      headerHeight + slotHeight * ((maxSlotCount - slotCounts[layer]) / 2 + unit + countBiasSlots(layer) + 0.45),
  };
}

/** Return whether a line into `layer` is a path from the selected neuron. */
function isSelectedPath(layer, sourceUnit) {
  return isSelected({ layer: layer - 1, unit: sourceUnit });
}

function drawWeight({ getX, getY }, weight, relativeValue) {
  const { layer, unit, source } = weight;
  const ends = { x1: getX(layer - 1), y1: getY(layer - 1, source - 1), x2: getX(layer), y2: getY(layer, unit) };
  const role = getWeightRole(layer);
  const attributes = {
    id: `weight-${layer}-${source}-${unit}`,
    class: ["edge", !(role === "backward" && !source) && role, relativeValue < 0 && "negative",
      isSelectedPath(layer, source - 1) && "path", isSelected(weight) && "selected"],
    onclick: () => selectItem(weight),
  };
  return createSvg("g", attributes,
    createSvg("title", {}, `${source ? "weight" : "bias"} ${formatNumber(trace.layers[layer].W[source][unit])}`),
    createSvg("line", { ...ends, class: "hit-area" }),
    createSvg("line", { ...ends, class: "wire", "stroke-width": 0.8 + 3.2 * (Math.abs(relativeValue) || 0) }));
}

function drawSkipConnection({ getX, getY }, layer, unit) {
  const x = getX(layer - 1);
  const y = getY(layer - 1, unit);
  const gap = getX(layer) - x;
  const isActive = ["forward", "backward"].includes(getWeightRole(layer));
  return createSvg("path", {
    class: ["skip-line", isActive && "active", isSelectedPath(layer, unit) && "path"],
    d: `M ${x} ${y} Q ${x + gap / 2} ${y - 52} ${x + gap} ${getY(layer, unit)}`,
  }, createSvg("title", {}, "skip connection"));
}

function drawLabels(layer, unit, showsNames) {
  const lines = listLabelLines(layer, unit, showsNames, state.phase !== "forward");
  return lines.map(([cssClass, text], index) => createSvg("text", {
    class: cssClass,
    x: layer ? LABEL_OFFSET : -LABEL_OFFSET,
    y: 4 + LABEL_LINE_HEIGHT * (index - (lines.length - 1) / 2),
    "text-anchor": layer ? "start" : "end",
  }, text));
}

function drawNeuron({ getX, getY, showsNames }, layer, unit, largestDelta) {
  const { A, names, inactivity, units } = trace.layers[layer];
  const neuron = { layer, unit };
  const a = A[state.example][unit];
  const label = Math.abs(a) < 10 && !Number.isInteger(a) ? formatSigns(a.toFixed(2)) : formatCompact(a);
  const opacity = 0.06 + 0.3 * (Math.abs(a) / Math.max(findLargest(A), 1) || 0);
  const delta = isDeltaKnown(layer) ? getSignals(layer).delta[state.example][unit] : null;
  const ringWidth = 1 + 5 * Math.sqrt(Math.abs(delta) / largestDelta || 0);
  const showsNumber = isExcerpt(units) || (names && !showsNames);
  const attributes = {
    id: `neuron-${layer}-${unit}`,
    class: ["neuron", inactivity?.[unit] && "inactive", isSelected(neuron) && "selected"],
    transform: `translate(${getX(layer)} ${getY(layer, unit)})`,
    tabindex: 0,
    role: "button",
    "aria-label": `Neuron ${getUnitNumber(layer, unit)} of layer ${getLayerNumber(layer)}`,
    onclick: () => selectItem(neuron),
    onkeydown: (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      selectItem(neuron, true);
    },
  };
  return createSvg("g", attributes,
    createSvg("circle", { class: "halo", r: RADIUS + 7 }),
    createSvg("circle", { class: "disc", r: RADIUS }),
    isValueKnown(layer) && [
      createSvg("circle", { class: "level", r: RADIUS, "fill-opacity": opacity }),
      createSvg("text", { class: ["value", label.length > 5 && "long"], y: 4.5 }, label),
    ],
    delta !== null && [
      createSvg("circle", { class: "ring", r: RADIUS + ringWidth / 2 - 1, "stroke-width": ringWidth }),
      createSvg("text", { class: "delta", y: RADIUS + 16 }, formatCompact(delta)),
    ],
    inactivity?.[unit] && createSvg("text", { class: "flag", x: RADIUS - 4, y: 7 - RADIUS, "text-anchor": "start" }, inactivity[unit]),
    showsNumber && createSvg("text", { class: "index", x: 7 - RADIUS, y: 2 - RADIUS, "text-anchor": "end" }, String(getUnitNumber(layer, unit))),
    drawLabels(layer, unit, showsNames));
}

function drawLayer(geometry, layer, largestDelta) {
  const { units, activation, normalization } = trace.layers[layer];
  const x = geometry.getX(layer);
  const isActive = layer === state.layer && state.phase !== "update";
  const extras = flattenContent([normalization && "norm", hasSkipConnection(layer) && "skip"]).join(", ");
  return [
    createSvg("text", { x, y: 15, class: ["layer", isActive && "active"] }, `Layer ${getLayerNumber(layer)}`),
    createSvg("text", { x, y: 31, class: "note" }, layer ? activation.replace("_", " ").toLowerCase() : "input"),
    extras && createSvg("text", { x, y: 45, class: "note" }, extras),
    layer < LAST_LAYER && createSvg("g", { class: "bias", transform: `translate(${x} ${geometry.getY(layer, -1)})` },
      createSvg("circle", { r: 14 }), createSvg("text", { y: 4 }, "+1")),
    units.shown.map((_, unit) => drawNeuron(geometry, layer, unit, largestDelta)),
    isExcerpt(units) && createSvg("text", { x, y: geometry.getY(layer, units.shown.length - 0.1), class: "note" },
      `+ ${countOtherUnits(layer).toLocaleString("en")} more`),
  ];
}

function drawNetwork(container) {
  const geometry = computeGeometry(container.clientWidth);
  const { width, height } = geometry;
  const largestDelta = findLargest(FORWARD_LAYERS.map((layer) => getSignals(layer).delta[state.example]));
  const lines = FORWARD_LAYERS.map((layer) => {
    const values = getLineValues(layer);
    const largest = findLargest(values);
    return mapMatrix(values, (value, source, unit) => drawWeight(geometry, { layer, unit, source }, value / largest));
  });
  const skipLines = FORWARD_LAYERS.filter(hasSkipConnection).map((layer) =>
    trace.layers[layer].units.shown.map((_, unit) => drawSkipConnection(geometry, layer, unit)));
  const layers = trace.layers.map((_, layer) => drawLayer(geometry, layer, largestDelta));
  const zoom = Math.max(container.clientWidth / width, 0.62); // a network that is still too wide scrolls
  const size = { viewBox: `0 0 ${width} ${height}`, width: zoom * width, height: zoom * height };
  container.replaceChildren(createSvg("svg", size, lines, skipLines, layers));
  container.scrollLeft = zoom * geometry.getX(state.selection?.layer ?? state.layer) - container.clientWidth / 2;
}

function renderLegend() {
  const lineValue = { sum: "$Δ$", gradient: "gradient", update: "gradient" }[state.phase] ?? "weight";
  return renderProse(flattenContent([
    trace.rows.size > 1 && `Example ${getExampleNumber()}: `,
    `$a$ in each neuron${isDeltaKnown(LAST_LAYER) ? ", $δ$ below it" : ""}. Width: ${lineValue}. Dashed: negative.`,
    FORWARD_LAYERS.some(hasSkipConnection) && " Arcs: skip connections.",
  ]).join(""));
}
