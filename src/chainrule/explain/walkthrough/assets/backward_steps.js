// The errors, the gradients and the update. See forward_steps.js for the fields of a step.

const renderDelta = (layer, scale) => renderValues(symbols.delta(layer), layer, getSignals(layer).delta, "backward", scale);

const renderUpstream = (layer, scale, role = "backward") =>
  renderValues(symbols.derivative(symbols.a(layer)), layer, getSignals(layer).dA, role, scale);

const renderSlope = (layer) => renderValues(`g′(${symbols.activationInput(layer)})`, layer, trace.layers[layer].slope);

const renderSlopeProduct = (layer) => renderEquation(renderDelta(layer), "=", renderUpstream(layer), "⊙", renderSlope(layer));

function describeOutputErrorStep() {
  const layer = LAST_LAYER;
  const delta = symbols.delta(layer);
  const hasMean = !isTheta() && trace.loss.isMean;
  const factors = (hasMean ? OVER_M : "") + (trace.sampleWeights ? "s⊙" : "");
  const introduction = flattenContent([
    "$δ$ says how fast the cost changes with a neuron's $z$.",
    isTheta() && " In this notation $δ$ belongs to one example and has no $1/m$.",
    hasMean && " It includes the cost's $1/m$.",
  ]).join("");
  if (!trace.loss.hasPlainError) {
    const derivative = LOSSES[trace.loss.name]?.[1];
    return {
      title: "The output error",
      text: `${introduction} By the chain rule it is the loss's slope times the activation's.`,
      rules: [TEX`${delta}=${factors}\frac{∂ℓ}{∂${symbols.a(layer)}}⊙g′(${symbols.z(layer)})`],
      definitions: [derivative && `∂ℓ/∂a=${derivative}`, getActivationRule(layer, true)],
      equations: [renderSlopeProduct(layer)],
    };
  }
  const difference = `${symbols.a(layer)}-${symbols.y()}`;
  const terms = [renderA(layer), "-", renderY()];
  const weightAxis = trace.sampleWeights?.[0].length > 1 ? trace.targets : SCALAR_AXIS;
  const weights = trace.sampleWeights && [renderMatrix("s", makeExampleGrid(trace.sampleWeights, weightAxis)), "⊙"];
  const showsMean = hasMean && trace.m !== 1;
  return {
    title: "The output error",
    text: `${introduction} With this loss the output's $g′$ cancels, and leaves prediction minus target.`,
    rules: [`${delta}=${factors ? `${factors}(${difference})` : difference}`],
    equations: [renderEquation(renderDelta(layer), "=", showsMean && OVER_M_VALUE, weights,
      showsMean || weights ? renderParentheses(terms) : terms)],
  };
}

/** Return the rule and the equation that sum the paths from `layer` to the next layer. */
function describePathSum(layer) {
  const next = layer + 1;
  const { dA, otherPaths } = getSignals(layer);
  const hasSkipPath = hasSkipConnection(next);
  const otherCount = countOtherUnits(next);
  const scale = findCommonScale([dA, otherPaths, hasSkipPath ? getSignals(next).dA : []]);
  const weightSymbol = symbols.transpose(isTheta() ? `Θ_{:,1:}^{(${next})}` : symbols.weights(next));
  const grid = makeWeightGrid(next, trace.layers[next].W);
  const weights = renderMatrix(weightSymbol, isTheta() ? grid : transposeGrid(grid));
  const product = isTheta() ? weightSymbol + symbols.delta(next) : symbols.delta(next) + weightSymbol;
  return {
    expression: product + (hasSkipPath ? `+${symbols.derivative(symbols.a(next))}` : ""),
    equation: renderEquation(renderUpstream(layer, scale), "=",
      isTheta() ? [weights, renderDelta(next)] : [renderDelta(next), weights],
      otherCount > 0 && ["+", renderValues(nameRemainder(otherCount, "path"), layer, otherPaths, "remainder", scale)],
      hasSkipPath && ["+", renderUpstream(next, scale, "skip")]),
  };
}

/** Return the paths from z to the cost through a normalization. */
function listNormalizationPaths(layer) {
  const { directPath, meanPath, deviationPath } = getSignals(layer);
  return [
    { label: "Direct", name: "u/σ", values: directPath },
    trace.layers[layer].normalization.isCentered
      && { label: "Through $μ$", name: TEX`{-}\op{mean}(u)/σ`, values: meanPath },
    { label: "Through $σ$", name: TEX`{-}ẑ\op{mean}(uẑ)/σ`, values: deviationPath },
  ].filter(Boolean);
}

function describeNormalizationError(layer) {
  const { isCentered } = trace.layers[layer].normalization;
  const { dZHat, delta } = getSignals(layer);
  const zHat = symbols.values("Ẑ", layer);
  const paths = listNormalizationPaths(layer);
  const scale = findCommonScale([delta, paths.map(({ values }) => values)]);
  return {
    text: " The result times $γ$ is $u$, the error of $ẑ$. Each $z$ then acts directly"
      + `${isCentered ? ", through the mean $μ$," : ""} and through $σ$, and $δ$ adds those paths up.`,
    rules: [
      `u=${symbols.derivative(symbols.a(layer))}⊙g′(${symbols.activationInput(layer)})⊙${symbols.normalizationParameter("scale", layer)}`,
      TEX`${symbols.delta(layer)}=\frac{u${isCentered ? TEX`-\op{mean}(u)` : ""}-${zHat}\op{mean}(u⊙${zHat})}{σ}`,
    ],
    equations: [
      renderEquation(renderValues("u", layer, dZHat, "backward"), "=", renderUpstream(layer), "⊙", renderSlope(layer),
        "⊙", renderNormalizationParameter(layer, "scale")),
      renderEquation(renderDelta(layer, scale),
        paths.map(({ name, values }, index) => [index ? "+" : "=", renderValues(name, layer, values, "", scale)])),
    ],
  };
}

function describeHiddenErrorStep(layer) {
  const pathSum = describePathSum(layer);
  const normalization = trace.layers[layer].normalization && describeNormalizationError(layer);
  return {
    title: `The error of hidden layer ${getLayerNumber(layer)}`,
    text: flattenContent([
      "A neuron reaches the cost along one path for each neuron of the next layer",
      hasSkipConnection(layer + 1) ? ", and along that layer's skip connection. All of the paths add up"
        : ". The matrix product adds the paths up",
      ", and $g′$ says how much of that sum gets through.",
      normalization?.text,
      isTheta() && " The bias column is left out, since $a_0$ has no error.",
    ]).join(""),
    rules: normalization
      ? [`${symbols.derivative(symbols.a(layer))}=${pathSum.expression}`, normalization.rules]
      : [`${symbols.delta(layer)}=(${pathSum.expression})⊙g′(${symbols.z(layer)})`],
    definitions: [getActivationRule(layer, true)],
    equations: [pathSum.equation, normalization?.equations ?? renderSlopeProduct(layer)],
  };
}

const renderParameters = (name, layer, values, role, scale) =>
  renderMatrix(name, makeParameterGrid(layer, values), role, scale);

const renderTransposedInput = (layer) =>
  renderMatrix(symbols.transpose(symbols.a(layer - 1)), transposeGrid(makeInputGrid(layer - 1)), "forward");

function describeSumStep(layer) {
  const { Delta } = trace.layers[layer];
  const name = `Δ^{(${layer})}`;
  const after = Delta[state.example];
  const before = Delta[state.example - 1] ?? mapMatrix(after, () => 0);
  const terms = getSignals(layer).terms.slice(0, state.example + 1);
  const scale = findCommonScale([after, before, terms]);
  const contributions = terms.map((values, example) => [example ? "+" : `${name}=`,
    renderParameters(TEX`\text{from example ${getExampleNumber(example)}}`, layer, values, "", scale)]);
  return {
    title: `Add example ${getExampleNumber()} to Δ`,
    text: "$Δ$ starts at zero. For every weight, each example adds the $δ$ of the neuron that it leads to,"
      + " times the $a$ of the neuron that it comes from.",
    rules: [`${name}←${name}+${symbols.delta(layer)}${symbols.transpose(symbols.a(layer - 1))}`],
    equations: [
      renderEquation(renderParameters(TEX`${name}\text{ after}`, layer, after, "gradient", scale), "=",
        renderParameters(TEX`${name}\text{ before}`, layer, before, "gradient", scale), "+",
        renderDelta(layer), renderTransposedInput(layer)),
      state.example > 0 && renderEquation(contributions),
    ],
  };
}

/** Return the gradients of a normalization's γ and β. */
function renderNormalizationGradients(layer) {
  const error = `∂${symbols.cost()}/∂${symbols.values("N", layer)}`;
  return (trace.layers[layer].normalization?.parameters ?? []).map(({ name, gradient }) => renderEquation(
    renderMatrix(`∂${symbols.cost()}/∂${symbols.normalizationParameter(name, layer)}`, makeVectorGrid(layer, gradient), "gradient"),
    TEX`{}=\sum_{\text{examples}}${error}${name === "scale" ? `⊙${symbols.values("Ẑ", layer)}` : ""}`));
}

function describeGradientStep(layer) {
  const { gradient, penaltyGradient, Delta } = trace.layers[layer];
  const { total, otherTerms, delta } = getSignals(layer);
  const weights = symbols.weights(layer);
  const scale = findCommonScale([gradient, penaltyGradient, isTheta() ? [] : otherTerms]);
  const result = renderParameters(symbols.gradient(layer), layer, gradient, "gradient", scale);
  const hasPenalty = trace.l2 > 0;
  const penalty = hasPenalty && ["+", renderParameters(`(λ/m)${weights}`, layer, penaltyGradient, "", scale)];
  const penaltyRule = hasPenalty ? TEX`+\frac{λ}{m}${weights}` : "";
  const remainderName = nameRemainder(OTHER_EXAMPLE_COUNT, "example");
  if (isTheta()) {
    const name = `Δ^{(${layer})}`;
    const sumScale = findCommonScale([total, otherTerms, Delta.at(-1)]);
    return {
      title: `The gradient from layer ${layer} to layer ${layer + 1}`,
      text: `After ${formatCount(trace.rows.size, "example")}, the mean of $Δ$`
        + (hasPenalty ? " plus the penalty's term is the gradient $∂J/∂Θ$. The bias column gets no penalty."
          : " is the gradient $∂J/∂Θ$."),
      rules: [`D^{(${layer})}=${OVER_M}${name}${penaltyRule}`],
      equations: [
        OTHER_EXAMPLE_COUNT > 0 && renderEquation(renderParameters(name, layer, total, "gradient", sumScale), "=",
          renderParameters(TEX`\text{${formatCount(EXAMPLE_COUNT, "example")} shown}`, layer, Delta.at(-1), "", sumScale),
          "+", renderParameters(remainderName, layer, otherTerms, "remainder", sumScale)),
        renderEquation(result, trace.m === 1 ? "=" : `=${OVER_M_VALUE}`, renderParameters(name, layer, total, "gradient", sumScale), penalty),
        renderNormalizationGradients(layer),
      ],
    };
  }
  const biases = symbols.biases(layer);
  const biasScale = findCommonScale([gradient[0], delta, otherTerms[0]]);
  return {
    title: `The gradients of layer ${layer}`,
    text: "A weight's gradient is the $a$ of the neuron that it comes from, times the $δ$ of the neuron that"
      + " it leads to." + (trace.rows.size > 1 ? " The matrix product adds that up over the examples." : ""),
    rules: [
      TEX`\frac{∂C}{∂${weights}}=${symbols.transpose(symbols.a(layer - 1))}${symbols.delta(layer)}${penaltyRule}`,
      TEX`\frac{∂C}{∂${biases}}=\sum_i δ_i^{[${layer}]}`,
    ],
    equations: [
      renderEquation(result, "=", renderTransposedInput(layer), renderDelta(layer),
        OTHER_EXAMPLE_COUNT > 0 && ["+", renderParameters(remainderName, layer, otherTerms, "remainder", scale)], penalty),
      renderEquation(renderMatrix(`∂C/∂${biases}`, makeBiasGrid(layer, gradient), "gradient", biasScale),
        TEX`{}=\text{column sums of }${symbols.delta(layer)}`,
        OTHER_EXAMPLE_COUNT > 0 && ["+", renderMatrix(remainderName, makeBiasGrid(layer, otherTerms), "remainder", biasScale)]),
      renderNormalizationGradients(layer),
    ],
  };
}

/** Return new = old − η·gradient for two grids, with the same digits in all three matrices. */
function renderUpdate(name, gradientName, grid, gradientGrid) {
  const steps = mapMatrix(gradientGrid.values, (value) => trace.learningRate * value);
  const updated = mapMatrix(grid.values, (value, row, column) => value - steps[row][column]);
  const scale = findUpdateScale(grid.values, steps);
  return renderEquation(
    renderMatrix(TEX`\text{new }${name}`, { ...grid, values: updated }, "", scale), "=",
    renderMatrix(name, grid, "", scale), "{}-{}",
    renderMatrix(`η·${gradientName}`, { ...gradientGrid, values: steps }, "gradient", scale));
}

function renderLayerUpdate(layer) {
  const { W, gradient, normalization } = trace.layers[layer];
  const biases = symbols.biases(layer);
  return [
    renderUpdate(symbols.weights(layer), symbols.gradient(layer), makeParameterGrid(layer, W), makeParameterGrid(layer, gradient)),
    !isTheta() && renderUpdate(biases, `∂C/∂${biases}`, makeBiasGrid(layer, W), makeBiasGrid(layer, gradient)),
    normalization?.parameters.map((parameter) => {
      const name = symbols.normalizationParameter(parameter.name, layer);
      return renderUpdate(name, `∂${symbols.cost()}/∂${name}`,
        makeVectorGrid(layer, parameter.values), makeVectorGrid(layer, parameter.gradient));
    }),
  ];
}

function describeCostChange() {
  const { cost, costChange } = trace;
  const before = `$${formatTexNumber(cost, 6)}$`;
  if (costChange === 0) return `The cost stays at ${before}: the change is too small for float64.`;
  const outcome = costChange < 0 ? "" : " It did not fall, so this step is too long.";
  if (Math.abs(costChange) < 1e-4 * Math.abs(cost)) {
    return `That changes the cost of ${before} by $${formatTexNumber(costChange, 3)}$.${outcome}`;
  }
  return `That takes the cost from ${before} to $${formatTexNumber(cost + costChange, 6)}$.${outcome}`;
}

function describeUpdateStep() {
  return {
    title: "The update",
    text: TEX`Every parameter takes a step against its gradient, here with $η=\text{${trace.learningRate}}$. `
      + describeCostChange(),
    rules: isTheta() ? ["Θ←Θ-ηD"] : [TEX`W←W-η\frac{∂C}{∂W}`, TEX`b←b-η\frac{∂C}{∂b}`],
    equations: FORWARD_LAYERS.map(renderLayerUpdate),
  };
}
