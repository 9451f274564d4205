// The reader's selections, and the symbol of each quantity in the selected notation.
// A `layer` is numbered as in batch notation: 0 is the input. A `unit` or `example` is an index
// among those shown. A weight's `source` is 0 for the bias, and else 1 + the unit that it comes from.

const LAST_LAYER = trace.layers.length - 1;
const FORWARD_LAYERS = Array.from({ length: LAST_LAYER }, (_, index) => index + 1);
const BACKWARD_LAYERS = FORWARD_LAYERS.toReversed();
const EXAMPLE_COUNT = trace.rows.shown.length;
const OTHER_EXAMPLE_COUNT = trace.rows.size - EXAMPLE_COUNT;

// `selection` is null, a neuron { layer, unit } or a weight { layer, unit, source }.
const state = { notation: trace.notation, phase: "forward", layer: 1, example: 0, selection: null };

const isTheta = () => state.notation === "theta";
const isSelected = (item) =>
  Boolean(item && state.selection) && ["layer", "unit", "source"].every((key) => item[key] === state.selection[key]);

const getLayerNumber = (layer) => (isTheta() ? layer + 1 : layer);
const getUnitNumber = (layer, unit) => trace.layers[layer].units.shown[unit] + 1;
const getSourceNumber = (layer, source) => (source ? getUnitNumber(layer - 1, source - 1) : 0);
const getExampleNumber = (example = state.example) => trace.rows.shown[example] + 1;
const countOtherUnits = (layer) => trace.layers[layer].units.size - trace.layers[layer].units.shown.length;
const hasSkipConnection = (layer) => Boolean(trace.layers[layer]?.G);
const hasTargetPerOutput = () => trace.targets.size === trace.layers[LAST_LAYER].units.size;

/** Return a layer's error signals, which include the 1/m in batch notation only. */
const getSignals = (layer) => trace.layers[layer][state.notation];

// Each function returns TeX.
const symbols = {
  /** One neuron's value, or without `index` a value of the whole layer. */
  unit(letter, layer, index) {
    const subscript = index == null ? "" : `_{${index}}`;
    return letter + subscript + (isTheta() ? `^{(${layer + 1})}` : `^{[${layer}]}`);
  },
  /** A matrix in batch notation, and a vector with a lower-case name in Θ notation. */
  values: (letter, layer) => symbols.unit(isTheta() ? letter.toLowerCase() : letter, layer),
  z: (layer) => symbols.values("Z", layer),
  a: (layer) => symbols.values("A", layer),
  activationInput: (layer) => symbols.values(trace.layers[layer].normalization ? "N" : "Z", layer),
  delta: (layer) => symbols.unit("δ", layer),
  y: () => (isTheta() ? "y" : "Y"),
  cost: () => (isTheta() ? "J" : "C"),
  /** The derivative of the cost or, in Θ notation, of one example's loss. */
  derivative: (variable) => `∂${isTheta() ? "ℓ" : "C"}/∂${variable}`,
  weights: (layer) => (isTheta() ? `Θ^{(${layer})}` : `W^{[${layer}]}`),
  biases: (layer) => `b^{[${layer}]}`,
  gradient: (layer) => (isTheta() ? `D^{(${layer})}` : `∂C/∂W^{[${layer}]}`),
  normalizationParameter: (name, layer, index) => symbols.unit({ scale: "γ", shift: "β" }[name], layer, index),
  /** The weight between two units, by their numbers. Unit 0 is the bias. */
  weight(layer, from, to) {
    if (isTheta()) return `Θ_{${to},${from}}^{(${layer})}`;
    return from === 0 ? `b_{${to}}^{[${layer}]}` : `w_{${from},${to}}^{[${layer}]}`;
  },
  transpose: (symbol) => symbol.replace(/}$/, "⊤}"), // joins the layer's superscript
};

// Each activation's g(z) and g′(z).
const ACTIVATIONS = {
  identity: ["z", "1"],
  sigmoid: [TEX`\frac{1}{1+e^{-z}}`, "g(z)(1-g(z))"],
  tanh: [TEX`\op{tanh}z`, "1-g(z)^2"],
  relu: [TEX`\op{max}(z,0)`, TEX`1\text{ if }z>0\text{, else }0`],
  leaky_relu: [TEX`z\text{ if }z>0\text{, else }cz`, TEX`1\text{ if }z>0\text{, else }c`],
  elu: [TEX`z\text{ if }z>0\text{, else }α(e^z-1)`, TEX`1\text{ if }z>0\text{, else }αe^z`],
  selu: [TEX`sz\text{ if }z>0\text{, else }sα(e^z-1)`, TEX`s\text{ if }z>0\text{, else }sαe^z`],
  gelu: ["zΦ(z)", "Φ(z)+zφ(z)"],
  silu: ["zσ(z)", "σ(z)+g(z)(1-σ(z))"],
  softplus: [TEX`\op{log}(1+e^z)`, "σ(z)"],
  sine: [TEX`\op{sin}ωz`, TEX`ω\op{cos}ωz`],
  Blended: ["z+α(f(z)-z)", "1+α(f′(z)-1)"],
  softmax: [TEX`\frac{e^{z_k}}{\sum_j e^{z_j}}`],
  exp: ["e^z", "e^z"],
};

// Each loss of one example, and its derivative by an output where the page needs it.
const LOSSES = {
  sigmoid_cross_entropy: [TEX`{-}\sum_k[y_k\op{log}a_k+(1-y_k)\op{log}(1-a_k)]`],
  softmax_cross_entropy: [TEX`{-}\sum_k y_k\op{log}a_k`],
  poisson: [TEX`\sum_k\left(y_k\op{log}\frac{y_k}{a_k}-y_k+a_k\right)`],
  gamma: [TEX`\sum_k\left(\op{log}\frac{a_k}{y_k}+\frac{y_k}{a_k}-1\right)`, "(a-y)/a^2"],
  squared_error: [TEX`\frac{1}{2}\sum_k(a_k-y_k)^2`, "a-y"],
  absolute_error: [TEX`\sum_k|a_k-y_k|`, TEX`\op{sign}(a-y)`],
  huber: [TEX`\sum_k\op{huber}(a_k-y_k)`, TEX`\op{clip}(a-y)`],
  quantile: [TEX`\sum_k\op{max}(q(y_k-a_k),(1-q)(a_k-y_k))`, TEX`1-q\text{ if }a>y\text{, else }{-q}`],
  Projection: [TEX`\sum_k y_k a_k`, "y"],
};

/** Return the definition of a layer's g, or of its g′, or nothing for a user's own activation. */
function getActivationRule(layer, isDerivative) {
  const formula = ACTIVATIONS[trace.layers[layer].activation]?.[Number(isDerivative)];
  return formula && `${isDerivative ? "g′" : "g"}(z)=${formula}`;
}
