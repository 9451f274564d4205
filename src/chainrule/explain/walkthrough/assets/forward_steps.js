// The forward pass and the cost. A step is { title, text, rules, definitions, equations }, where
// `rules` and `definitions` are TeX, and `equations` are the same rules with the trace's numbers.

const OVER_M = TEX`\frac{1}{m}`;
const OVER_M_VALUE = TEX`\frac{1}{${Number(trace.m.toPrecision(6))}}`;

/** Return a matrix with one value for each example and unit. */
const renderValues = (name, layer, values, role, scale) => renderMatrix(name, makeUnitGrid(layer, values), role, scale);
const renderZ = (layer, scale) => renderValues(symbols.z(layer), layer, trace.layers[layer].Z, "forward", scale);
const renderA = (layer, scale) => renderValues(symbols.a(layer), layer, trace.layers[layer].A, "forward", scale);
const renderY = (scale) => renderMatrix(symbols.y(), makeExampleGrid(trace.Y, trace.targets), "", scale);
const renderPerExample = (name, values, scale) => renderMatrix(name, makeExampleGrid(values, SCALAR_AXIS), "", scale);

/** Return the name of the term that stands for `count` terms that are not shown. */
const nameRemainder = (count, noun) => TEX`\text{${formatCount(count, `other ${noun}`)}}`;

function renderNormalizationParameter(layer, name) {
  const parameter = trace.layers[layer].normalization.parameters.find((candidate) => candidate.name === name);
  return parameter && renderMatrix(symbols.normalizationParameter(name, layer), makeVectorGrid(layer, parameter.values));
}

function renderWeightedSum(layer) {
  const { Z, W, otherInputs } = trace.layers[layer];
  const otherCount = countOtherUnits(layer - 1);
  const scale = findCommonScale([Z, otherInputs, W[0]]);
  const inputs = renderMatrix(symbols.a(layer - 1), makeInputGrid(layer - 1), "forward");
  const weights = renderMatrix(symbols.weights(layer), makeParameterGrid(layer, W));
  const remainder = otherCount > 0
    && ["+", renderValues(nameRemainder(otherCount, "input"), layer, otherInputs, "remainder", scale)];
  const biases = !isTheta() && ["+", renderMatrix(symbols.biases(layer), makeBiasGrid(layer, W), "", scale)];
  return renderEquation(renderZ(layer, scale), "=", isTheta() ? [weights, inputs] : [inputs, weights], remainder, biases);
}

/** Return the rules and equations from Z to the activation's input N. */
function describeNormalization(layer) {
  const { isCentered, mean, deviation, ZHat, N } = trace.layers[layer].normalization;
  const z = symbols.z(layer);
  const zHat = symbols.values("Ẑ", layer);
  const n = symbols.values("N", layer);
  const shift = renderNormalizationParameter(layer, "shift");
  const shiftRule = shift ? `+${symbols.normalizationParameter("shift", layer)}` : "";
  const numerator = isCentered ? renderParentheses(renderZ(layer), "-", renderPerExample("μ", mean)) : renderZ(layer);
  return {
    text: isCentered
      ? " Before $g$, each example's $z$ is standardized by its mean $μ$ and standard deviation $σ$ over the"
        + " layer, then scaled by $γ$ and shifted by $β$."
      : " Before $g$, each example's $z$ is divided by its root mean square $σ$ over the layer, then scaled by $γ$.",
    rules: [
      TEX`${zHat}=\frac{${z}${isCentered ? "-μ" : ""}}{σ}`,
      `${n}=${symbols.normalizationParameter("scale", layer)}⊙${zHat}${shiftRule}`,
    ],
    equations: [
      renderEquation(renderValues(zHat, layer, ZHat, "forward"), "=", numerator, "{}÷{}", renderPerExample("σ", deviation)),
      renderEquation(renderValues(n, layer, N, "forward"), "=", renderNormalizationParameter(layer, "scale"), "⊙",
        renderValues(zHat, layer, ZHat, "forward"), shift && ["+", shift]),
    ],
  };
}

function renderActivation(layer) {
  const { A, G, Z, normalization } = trace.layers[layer];
  const input = renderValues(symbols.activationInput(layer), layer, normalization?.N ?? Z, "forward");
  if (!G) return renderEquation(renderA(layer), "=g", input);
  const name = `g(${symbols.activationInput(layer)})`;
  const scale = findCommonScale([A, G, trace.layers[layer - 1].A]);
  return [
    renderEquation(renderValues(name, layer, G, "forward", scale), "=g", input),
    renderEquation(renderA(layer, scale), "=", renderValues(name, layer, G, "forward", scale), "+",
      renderValues(symbols.a(layer - 1), layer, trace.layers[layer - 1].A, "skip", scale)),
  ];
}

function describeForwardStep(layer) {
  const input = symbols.a(layer - 1);
  const weights = symbols.weights(layer);
  const normalization = trace.layers[layer].normalization && describeNormalization(layer);
  const hasSkip = hasSkipConnection(layer);
  const isPartialSoftmax = trace.layers[layer].activation === "softmax" && countOtherUnits(layer) > 0;
  return {
    title: `Forward to layer ${getLayerNumber(layer)}`,
    text: flattenContent([
      "Each neuron adds up its weighted inputs and its bias, then applies $g$.",
      isTheta() && " The column $a$ starts with $a_0=1$, so the first column of $Θ$ holds the biases.",
      !isTheta() && trace.rows.size > 1 && " Each row is one example.",
      normalization?.text,
      hasSkip && " A skip connection then adds each neuron's counterpart in the previous layer.",
      isPartialSoftmax && ` The softmax runs over all ${trace.layers[layer].units.size} outputs.`,
    ]).join(""),
    rules: [
      `${symbols.z(layer)}=${isTheta() ? weights + input : `${input}${weights}+${symbols.biases(layer)}`}`,
      normalization?.rules,
      `${symbols.a(layer)}=g(${symbols.activationInput(layer)})${hasSkip ? `+${input}` : ""}`,
    ],
    definitions: [getActivationRule(layer, false)],
    equations: [renderWeightedSum(layer), normalization?.equations, renderActivation(layer)],
  };
}

/** Return the sum of the losses, unless sample weights or a single example make it pointless. */
function renderLossSum() {
  if (trace.sampleWeights || trace.rows.size === 1) return null;
  const scale = findCommonScale([trace.losses, trace.lossSum], 2);
  const terms = trace.losses.map((loss, example) =>
    [example ? "+" : "=", renderScalar(`ℓ_{${getExampleNumber(example)}}`, loss, scale)]);
  const remainder = OTHER_EXAMPLE_COUNT > 0
    && ["+", renderScalar(nameRemainder(OTHER_EXAMPLE_COUNT, "example"), trace.otherLosses, scale)];
  return renderEquation(renderScalar("Σℓ", trace.lossSum, scale), terms, remainder);
}

function describeTargetScaling() {
  const rawTargets = trace.layers[LAST_LAYER].rawTargets?.[state.example];
  if (!rawTargets) return "";
  const scaledTarget = formatTexNumber(trace.Y[state.example][0], 3);
  return ` The network works on scaled targets: ${formatSigns(rawTargets[0])} is $y=${scaledTarget}$.`;
}

function describeCostStep() {
  const cost = symbols.cost();
  const lossRule = LOSSES[trace.loss.name]?.[0];
  const penalty = TEX`\frac{λ}{2m}\sum ${isTheta() ? "Θ" : "W"}^2`;
  const scale = findCommonScale([trace.dataTerm, trace.penalty, trace.cost], 3);
  const reduction = trace.loss.isMean ? "mean" : "sum";
  return {
    title: "The cost",
    text: flattenContent([
      "The loss $ℓ$ says how far one example's output is from its target.",
      ` The cost is the ${reduction} over all examples`,
      trace.l2 > 0 ? ", plus a penalty on every weight that is not a bias." : ".",
      trace.sampleWeights && " Each example counts $s$ times, and $m$ is the sum of all $s$.",
      describeTargetScaling(),
      trace.omittedPenalty && ` ${trace.omittedPenalty}`,
    ]).join(""),
    rules: [TEX`${cost}=${trace.loss.isMean ? OVER_M : ""}\sum_i ${trace.sampleWeights ? "s_i" : ""}ℓ_i${trace.l2 > 0 ? `+${penalty}` : ""}`],
    definitions: [lossRule && `ℓ=${lossRule}`],
    equations: [
      renderEquation(renderPerExample("ℓ", trace.losses.map((loss) => [loss])), "=", TEX`\text{loss of}`,
        renderA(LAST_LAYER), TEX`\text{against}`, renderY()),
      renderLossSum(),
      renderEquation(renderScalar(cost, trace.cost, scale), "=", renderScalar(TEX`\text{${reduction} loss}`, trace.dataTerm, scale),
        trace.l2 > 0 && ["+", renderScalar(TEX`\text{penalty}`, trace.penalty, scale)]),
    ],
  };
}
