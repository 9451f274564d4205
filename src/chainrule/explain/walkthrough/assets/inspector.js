// The selected neuron or weight, term by term.
// A term is { label, value, factors, cssClass }, where `factors` are two numbers whose product it is.

/** Return the rows of `terms`, which have the same decimals so that they can be added by hand. */
function renderTerms(terms) {
  const rows = flattenContent(terms);
  const values = rows.map(({ value }) => value);
  const scale = findCommonScale(values, 1);
  const largest = findLargest(values);
  return rows.map(({ label, value, factors, cssClass }) => {
    const percentage = 50 * (Math.abs(value) / largest || 0);
    const bar = createHtml("i", { style: `width: ${percentage}%; ${value < 0 ? "right" : "left"}: 50%` });
    return createHtml("tr", { class: cssClass },
      createHtml("th", { scope: "row", colspan: factors ? 1 : 3 }, renderProse(label)),
      factors?.map((factor, index) => createHtml("td", {}, index > 0 && "× ", formatNumber(factor))),
      createHtml("td", { class: "amount", title: String(value) }, formatScaled(value, scale)),
      createHtml("td", { class: "bar" }, rows.length > 1 && bar));
  });
}

const renderFactor = (label, value, cssClass) => renderTerms([{ label, value, cssClass }]);

function renderTermTable(headings, rows) {
  const headingCells = headings?.map((text) => createHtml("th", { scope: "col" }, renderProse(text)));
  return createHtml("table", { class: "terms" },
    headings && createHtml("tr", { class: "headings" }, headingCells, createHtml("td", { class: "bar" })), rows);
}

const renderRule = (source) => createHtml("p", { class: "rule" }, renderTex(source, true));

/** Return the rows from the sum of a hidden neuron's paths to its δ. */
function renderLocalFactors(layer, unit) {
  const getEntry = (values) => values[state.example][unit];
  const number = getUnitNumber(layer, unit);
  const { slope, normalization } = trace.layers[layer];
  const { delta, dZHat } = getSignals(layer);
  const result = { label: `$${symbols.unit("δ", layer, number)}$`, value: getEntry(delta), cssClass: "result backward" };
  const slopeRow = renderFactor(`times $g′(${symbols.unit(normalization ? "n" : "z", layer, number)})$`, getEntry(slope), "slope");
  if (!normalization) return [slopeRow, renderTerms([result])];
  const paths = listNormalizationPaths(layer).map(({ label, name, values }) =>
    ({ label: `${label}: $${name}$`, value: getEntry(values), cssClass: "normalization-path" }));
  return [
    slopeRow,
    renderFactor(`times $${symbols.normalizationParameter("scale", layer, number)}$`, normalization.parameters[0].values[unit]),
    renderFactor(`$u$, the error of $${symbols.unit("ẑ", layer, number)}$`, getEntry(dZHat), "sum"),
    renderTerms([paths, result]),
  ];
}

function renderHiddenError({ layer, unit }) {
  const next = layer + 1;
  const number = getUnitNumber(layer, unit);
  const getEntry = (values) => values[state.example][unit];
  const { paths, otherPaths, dA } = getSignals(layer);
  const nextDelta = symbols.unit("δ", next, "k");
  const weight = symbols.weight(next, number, "k");
  const upstream = symbols.derivative(symbols.unit("a", layer, number));
  const skipPath = hasSkipConnection(next) && symbols.derivative(symbols.unit("a", next, number));
  const pathSum = TEX`\sum_k ${nextDelta}${weight}`;
  const rule = skipPath || trace.layers[layer].normalization
    ? `${upstream}=${pathSum}${skipPath ? `+${skipPath}` : ""}`
    : `${symbols.unit("δ", layer, number)}=g′(${symbols.unit("z", layer, number)})${pathSum}`;
  const otherCount = countOtherUnits(next);
  return [
    renderRule(rule),
    renderTermTable(["Path", `$${nextDelta}$`, `$${weight}$`, "Product"], [
      renderTerms([
        getEntry(paths).map((value, nextUnit) => ({
          label: `$k=${getUnitNumber(next, nextUnit)}$`,
          value,
          factors: [getSignals(next).delta[state.example][nextUnit], trace.layers[next].W[unit + 1][nextUnit]],
          cssClass: "path",
        })),
        otherCount > 0 && { label: formatCount(otherCount, "other path"), value: getEntry(otherPaths), cssClass: "remainder" },
        skipPath && { label: `The skip connection, $${skipPath}$`, value: getEntry(getSignals(next).dA), cssClass: "skip" },
        { label: `Sum of the paths, $${upstream}$`, value: getEntry(dA), cssClass: "sum" },
      ]),
      renderLocalFactors(layer, unit),
    ]),
  ];
}

function renderOutputError({ layer, unit }) {
  const number = getUnitNumber(layer, unit);
  const getEntry = (values) => values[state.example][unit];
  const { A, slope, rawValues, rawTargets } = trace.layers[layer];
  const { dA, delta } = getSignals(layer);
  const factors = (!isTheta() && trace.loss.isMean ? ", over $m$" : "") + (trace.sampleWeights ? ", times $s$" : "");
  const describeRaw = (values) => (values ? `, unscaled ${formatSigns(getEntry(values))}` : "");
  const explanation = trace.loss.hasPlainError ? `: prediction minus target${factors}` : "";
  return renderTermTable(null, [
    renderTerms([
      { label: `Prediction $${symbols.unit("a", layer, number)}$${describeRaw(rawValues)}`, value: getEntry(A) },
      hasTargetPerOutput() && { label: `Target $y_{${number}}$${describeRaw(rawTargets)}`, value: getEntry(trace.Y) },
    ]),
    !trace.loss.hasPlainError && [
      renderFactor(`The loss's slope${factors}`, getEntry(dA), "sum"),
      renderFactor(`times $g′(${symbols.unit("z", layer, number)})$`, getEntry(slope)),
    ],
    renderFactor(`$${symbols.unit("δ", layer, number)}$${explanation}`, getEntry(delta), "result backward"),
  ]);
}

/** Return the title and the content for a neuron. */
function describeNeuron(neuron) {
  const { layer, unit } = neuron;
  const { Z, A, W, names, rawValues } = trace.layers[layer];
  const number = getUnitNumber(layer, unit);
  const kind = { 0: "Input", [LAST_LAYER]: "Output neuron" }[layer] ?? "Hidden neuron";
  const title = `${kind} ${number}${names ? ` (${names[unit]})` : ""} of layer ${getLayerNumber(layer)}`
    + (trace.rows.size > 1 ? `, example ${getExampleNumber()}` : "");
  const formatValue = (letter, values) => `${symbols.unit(letter, layer, number)}=${formatTexNumber(values[state.example][unit])}`;
  if (layer === 0) {
    const raw = rawValues?.[state.example][unit];
    const content = [renderTex(formatValue("a", A)), raw && `, scaled from ${raw}`, renderProse(". An input is given, so it has no $δ$.")];
    return { title, content: createHtml("p", {}, content) };
  }
  const buttons = W.map((_, source) => createHtml("button",
    { id: `incoming-${source}`, onclick: () => selectItem({ layer, unit, source }, true) },
    renderTex(symbols.weight(layer, getSourceNumber(layer, source), number))));
  const content = [
    layer === LAST_LAYER ? renderOutputError(neuron) : renderHiddenError(neuron),
    createHtml("p", { class: "incoming" }, renderTex(`${formatValue("z", Z)},`), renderTex(formatValue("a", A)),
      createHtml("span", {}, "Weights in ", buttons)),
  ];
  return { title, content };
}

function describeCheck(analytic, numeric) {
  if (!Number.isFinite(analytic + trace.cost)) return "The numbers have overflowed.";
  if (Number.isNaN(numeric)) return "The cost has a corner here, as a ReLU has at 0, so no slope exists to measure.";
  const difference = Math.abs(analytic - numeric);
  if (!difference) return "They are equal.";
  const isUnresolved = Math.abs(analytic) < 1000 * trace.checkResolution;
  return `They differ by ${formatNumber(difference, 2)}.`
    + (isUnresolved ? " A slope this small is lost in a finite difference's round-off." : "");
}

function renderCheck(analytic, numeric) {
  const cost = symbols.cost();
  const scope = trace.checksAllRows ? "" : `, these ${EXAMPLE_COUNT} examples only`;
  return [
    createHtml("div", { class: "check" },
      createHtml("p", {}, `Backpropagation${scope}`, createHtml("b", {}, formatNumber(analytic, 7))),
      createHtml("p", {},
        createHtml("span", {}, renderProse(TEX`Finite difference $\frac{${cost}(w+ε)-${cost}(w-ε)}{2ε}$`)),
        createHtml("b", {}, Number.isNaN(numeric) ? "none" : formatNumber(numeric, 7)))),
    createHtml("p", { class: "verdict" }, describeCheck(analytic, numeric)),
  ];
}

/** Return the title and the content for a weight. */
function describeWeight({ layer, unit, source }) {
  const { W, gradient, penaltyGradient, analytic, numeric, batch } = trace.layers[layer];
  const { terms, otherTerms, total, delta } = getSignals(layer);
  const getEntry = (values) => values[source][unit];
  const from = getSourceNumber(layer, source);
  const to = getUnitNumber(layer, unit);
  const weight = symbols.weight(layer, from, to);
  const input = source ? symbols.unit("a", layer - 1, from) : "";
  const error = symbols.unit("δ", layer, to);
  const isPenalized = source > 0 && trace.l2 > 0;
  const sumTerms = [
    terms.map((values, example) => ({
      label: String(getExampleNumber(example)),
      value: getEntry(values),
      factors: [source ? trace.layers[layer - 1].A[example][source - 1] : 1, delta[example][unit]],
      cssClass: ["product", example === state.example && EXAMPLE_COUNT > 1 && "marked"],
    })),
    OTHER_EXAMPLE_COUNT > 0
      && { label: formatCount(OTHER_EXAMPLE_COUNT, "other example"), value: getEntry(otherTerms), cssClass: "remainder" },
    { label: isTheta() ? `Sum, $Δ_{${to},${from}}^{(${layer})}$` : "Sum", value: getEntry(total), cssClass: "sum" },
  ];
  const finalTerms = [
    isTheta() && { label: "divided by $m$", value: getEntry(batch.total) },
    isPenalized && { label: "plus the penalty's term", value: getEntry(penaltyGradient) },
    (isPenalized || !trace.checksAllRows) && { label: "Gradient", value: getEntry(gradient), cssClass: "result gradient" },
  ];
  const origin = source ? `Weight from neuron ${from} to` : "Bias of";
  return {
    title: `${origin} neuron ${to} of layer ${getLayerNumber(layer)}: ${formatNumber(getEntry(W))}`,
    content: [
      renderRule(TEX`\frac{∂${symbols.cost()}}{∂${weight}}=${isTheta() ? OVER_M : ""}\sum_{\text{examples}}${input}${error}`
        + (isPenalized ? TEX`+\frac{λ}{m}${weight}` : "")),
      renderTermTable(["Example", source ? `$${input}$` : "Input", `$${error}$`, "Product"],
        isTheta() ? [renderTerms(sumTerms), renderTerms(finalTerms)] : renderTerms([sumTerms, finalTerms])),
      renderCheck(getEntry(analytic), getEntry(numeric)),
    ],
  };
}

function renderInspector() {
  const { selection } = state;
  if (!selection) {
    const hint = "Select a hidden neuron to see where its $δ$ comes from, or a line to check that weight's gradient.";
    return createHtml("p", { class: "hint" }, renderProse(hint));
  }
  const { title, content } = selection.source == null ? describeNeuron(selection) : describeWeight(selection);
  const closeButton = createHtml("button", { id: "close", "aria-label": "Close", onclick: () => selectItem(null) }, "×");
  return [createHtml("h3", {}, title, closeButton), content];
}
