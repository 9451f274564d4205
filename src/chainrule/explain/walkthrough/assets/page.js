// The controls, and rendering the page again whenever `state` changes.

const getElement = (id) => document.getElementById(id);
const setContent = (id, ...children) => getElement(id).replaceChildren(...flattenContent(children));

function updateState(changes) {
  const focusedId = document.activeElement.id;
  Object.assign(state, changes);
  if (state.phase === "sum" && !isTheta()) state.phase = "gradient";
  renderPage();
  saveState();
  getElement(focusedId)?.focus({ preventScroll: true }); // rendering replaced the focused element
}

function moveBySteps(offset) {
  const steps = listSteps();
  updateState(steps[clamp(steps.findIndex(matchesState) + offset, 0, steps.length - 1)]);
}

/** Show a neuron or weight in the inspector, or close the inspector for null. */
function selectItem(selection, movesFocus = false) {
  const previous = state.selection;
  updateState({ selection });
  if (selection) {
    if (movesFocus) getElement("inspector").focus({ preventScroll: true });
    getElement("inspector").scrollIntoView({ block: "nearest" });
  } else if (previous) {
    getElement(`neuron-${previous.layer}-${previous.unit}`).focus({ preventScroll: true });
  }
}

const renderToggle = (id, changes, ...label) =>
  createHtml("button", { id, "aria-pressed": String(matchesState(changes)), onclick: () => updateState(changes) }, label);

/** Fill the menu that replaces the buttons of the steps on a narrow screen. */
function renderStepMenu(steps, stepIndex) {
  const labels = Object.fromEntries(listPhases().map(({ name, label }) => [name, label]));
  setContent("step-menu", steps.map(({ phase, layer, example }, index) => {
    const layerNumber = ["forward", "error"].includes(phase) ? getLayerNumber(layer) : layer;
    const parts = [
      `${index + 1}. ${labels[phase]}`,
      !["cost", "update"].includes(phase) && `layer ${layerNumber}`,
      example != null && EXAMPLE_COUNT > 1 && `example ${getExampleNumber(example)}`,
    ];
    return createHtml("option", {}, flattenContent(parts).join(", "));
  }));
  getElement("step-menu").selectedIndex = stepIndex;
}

function renderControls(steps, stepIndex) {
  getElement("back").setAttribute("aria-disabled", stepIndex === 0);
  getElement("next").setAttribute("aria-disabled", stepIndex === steps.length - 1);
  setContent("examples", trace.rows.shown.map((row, example) => renderToggle(`example-${example}`, { example }, String(row + 1))));
  setContent("notations", renderToggle("batch", { notation: "batch" }, "Batch"), renderToggle("theta", { notation: "theta" }, "Θ"));
  setContent("phases", listPhases().map(({ name, label, layers, getSymbol }) =>
    createHtml("div", { class: ["phase", `${name}-phase`] },
      createHtml("span", {}, label),
      createHtml("div", {}, layers.map((layer) =>
        renderToggle(`${name}-${layer}`, { phase: name, layer }, renderTex(getSymbol(layer))))))));
  renderStepMenu(steps, stepIndex);
}

function renderStep(position) {
  const { title, text, rules, definitions = [], equations } = STEP_DESCRIBERS[state.phase](state.layer);
  const equationContainer = createHtml("div", { class: "equations" }, equations);
  const hasExcerpts = equationContainer.querySelector(".dots") !== null;
  getElement("step").className = `${state.phase}-phase`;
  setContent("step",
    createHtml("h2", {}, title, createHtml("small", {}, position)),
    createHtml("p", {}, renderProse(text)),
    createHtml("div", { class: "rules" },
      flattenContent(rules).map((rule) => createHtml("span", {}, renderTex(rule, true))),
      flattenContent(definitions).map((rule) => createHtml("span", { class: "definition" }, renderTex(rule, true)))),
    equationContainer,
    hasExcerpts && createHtml("p", { class: "hint" }, "Large matrices show their first examples and the numbered "
      + "neurons, which have the strongest signals. The rest of each sum is one term, marked “other”."));
  fitEquations(equationContainer);
  setContent("announcer", `${position}: ${title}`);
}

function renderPage() {
  const steps = listSteps();
  const stepIndex = steps.findIndex(matchesState);
  const iteration = "example" in steps[stepIndex] && EXAMPLE_COUNT > 1 ? `Example ${getExampleNumber()} · ` : "";
  renderControls(steps, stepIndex);
  renderStep(`${iteration}Step ${stepIndex + 1} of ${steps.length}`);
  setContent("health", renderHealth());
  setContent("inspector", renderInspector());
  setContent("values", renderValuePanel(canShowNames(getElement("drawing").clientWidth)));
  setContent("legend", renderLegend());
  getElement(state.selection ? "values" : "inspector").after(getElement("health")); // into the shorter column
  drawNetwork(getElement("drawing"));
  for (const element of document.querySelectorAll(".rules > span, .rule > math, #inspector .terms")) {
    shrinkToWidth(element, element.closest("section").querySelector("h2, h3").clientWidth - (element.closest(".rules") ? 16 : 0));
  }
}

const KEY_ACTIONS = {
  arrowright: () => moveBySteps(1),
  arrowleft: () => moveBySteps(-1),
  home: () => moveBySteps(-Infinity),
  end: () => moveBySteps(Infinity),
  e: () => updateState({ example: (state.example + 1) % EXAMPLE_COUNT }),
  n: () => updateState({ notation: isTheta() ? "batch" : "theta" }),
  escape: () => selectItem(null),
};

addEventListener("keydown", (event) => {
  const action = KEY_ACTIONS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
getElement("back").onclick = () => moveBySteps(-1);
getElement("next").onclick = () => moveBySteps(1);
getElement("step-menu").onchange = (event) => updateState(listSteps()[event.target.selectedIndex]);
getElement("example-choice").hidden = EXAMPLE_COUNT === 1;
setContent("summary", formatSummary());
document.body.classList.toggle("deep", LAST_LAYER > 4);
restoreState();
renderPage();

let renderedWidth = getElement("drawing").clientWidth;
new ResizeObserver(() => {
  const width = getElement("drawing").clientWidth;
  if (width !== renderedWidth) requestAnimationFrame(() => updateState({}));
  renderedWidth = width;
  // A notebook's frame grows to fit, where the notebook allows it.
  if (frameElement) frameElement.style.height = `${document.body.offsetHeight + 2}px`;
}).observe(document.body);
