// The summary line, the table of named values, and the health panel.

function formatSummary() {
  return [
    trace.layers.map(({ units }) => units.size.toLocaleString("en")).join(" → "),
    trace.loss.name.replaceAll("_", " "),
    formatCount(trace.rows.size, "example"),
    trace.omittedPenalty ? "penalty left out" : `λ\u00a0=\u00a0${Number(trace.l2.toPrecision(4))}`,
  ].join(" · ");
}

/** Return rows of [name, raw value, value], for the inputs, the targets and the predictions. */
function listNamedValues(includesUnscaled) {
  const listRows = (layer, prefix, values, rawValues) => trace.layers[layer].units.shown.map((_, unit) => {
    const name = trace.layers[layer].names?.[unit];
    const label = `${prefix} ${getUnitNumber(layer, unit)}${name ? `: ${name}` : ""}`;
    return [label, rawValues?.[state.example][unit] ?? "", values[state.example][unit]];
  });
  const input = trace.layers[0];
  const output = trace.layers[LAST_LAYER];
  const rows = [];
  if (input.names && (input.rawValues || includesUnscaled)) rows.push(...listRows(0, "Input", input.A, input.rawValues));
  if (output.rawTargets) rows.push(...listRows(LAST_LAYER, "Target", trace.Y, output.rawTargets));
  if (output.rawValues || (output.names && includesUnscaled)) {
    rows.push(...listRows(LAST_LAYER, "Output", output.A, output.rawValues));
  }
  return rows;
}

/** Return the values that are scaled, and all named ones if the diagram has no room for names. */
function renderValuePanel(areNamesDrawn) {
  const rows = listNamedValues(!areNamesDrawn);
  const hasRawValues = rows.some(([, rawValue]) => rawValue);
  const headings = ["", hasRawValues && "Unscaled", "In the network"].filter((heading) => heading !== false);
  return [
    rows.length > 0 && createHtml("table", { class: "terms" },
      createHtml("tr", { class: "headings" }, headings.map((text) => createHtml("th", { scope: "col" }, text))),
      rows.map(([label, rawValue, value]) => createHtml("tr", {},
        createHtml("th", { scope: "row" }, label),
        hasRawValues && createHtml("td", { class: "raw" }, rawValue.replace(/^-/, "−")),
        createHtml("td", {}, formatNumber(value))))),
    flattenContent([trace.omittedPenalty, trace.notes]).map((note) => createHtml("p", { class: "hint" }, note)),
  ];
}

/** Typeset the plain symbols, such as δ[1] or g', in a sentence from the library. */
function renderFindingText(text) {
  const plainSymbol = /(?<!\p{L})[δgzZ](?!\p{L})(?:'|[[(]\d+[\])])?(?: [=≤] 0)?/gu;
  const convertToTex = (symbol) => `$${symbol.replace(/[[(].*/, "^{$&}").replace("'", "′")}$`;
  return renderProse(text.replace(plainSymbol, convertToTex));
}

function renderHealth() {
  const norms = trace.deltaNorms;
  const largest = findLargest(norms);
  const decadeCount = Math.max(2, ...norms.filter((norm) => norm > 0).map((norm) => Math.log10(largest / norm) + 0.5));
  const bars = norms.map((norm, index) => {
    const fraction = Math.max(1 + Math.log10(norm / largest) / decadeCount || 0, 0.02);
    return createHtml("div", {},
      createHtml("span", {}, formatCompact(norm)),
      createHtml("i", { style: `height: ${34 * fraction}px` }),
      renderTex(symbols.delta(index + 1)));
  });
  const findings = trace.findings[state.notation].map(([kind, text]) =>
    createHtml("p", { class: ["finding", kind] }, createHtml("b", {}, kind), " ", renderFindingText(text)));
  const healthyText = " $δ$ neither vanishes nor explodes"
    + (trace.hasEnoughRows ? ", and no unit is dead or saturated." : ". Dead or saturated units show only on more rows.");
  return [
    createHtml("figure", {}, createHtml("div", { class: "bars" }, bars),
      createHtml("figcaption", {}, renderProse("Length of an example's $δ$, log scale"))),
    createHtml("div", { class: "findings" },
      findings.length ? findings : createHtml("p", {}, createHtml("b", {}, "healthy"), renderProse(healthyText))),
  ];
}
