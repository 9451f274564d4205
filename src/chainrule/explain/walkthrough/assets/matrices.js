// Matrices of the trace's numbers, each with its name above it and its full shape below it.
// A grid is { values, rowAxis, columnAxis, getWeight }. An axis is { shown, size }, and that of the
// examples has a `markedIndex`. `getWeight` maps a cell to the weight that a click on it selects.

const SCALAR_AXIS = { shown: [0], size: 1 };
const MIN_FONT_SIZE = 14;
const MAX_FONT_SIZE = 21;

const transposeGrid = ({ values, rowAxis, columnAxis, getWeight }) => ({
  values: values[0].map((_, column) => values.map((row) => row[column])),
  rowAxis: columnAxis,
  columnAxis: rowAxis,
  getWeight: getWeight && ((row, column) => getWeight(column, row)),
});

const addBiasUnit = ({ shown, size }) => ({ shown: [-1, ...shown], size: size + 1 });

/** Return all examples' rows in batch notation, and this example's column in Θ notation. */
function makeExampleGrid(values, columnAxis) {
  if (isTheta()) return transposeGrid({ values: [values[state.example]], rowAxis: SCALAR_AXIS, columnAxis });
  return { values, rowAxis: { ...trace.rows, markedIndex: state.example }, columnAxis };
}

const makeUnitGrid = (layer, values) => makeExampleGrid(values, trace.layers[layer].units);

/** Return the grid of a vector that has one value for each unit and is shared by the examples. */
function makeVectorGrid(layer, values) {
  const grid = { values: [values], rowAxis: SCALAR_AXIS, columnAxis: trace.layers[layer].units };
  return isTheta() ? transposeGrid(grid) : grid;
}

/** Return the activations of `layer` as the next layer reads them: in Θ notation, after a₀ = 1. */
function makeInputGrid(layer) {
  const { A, units } = trace.layers[layer];
  return isTheta() ? makeExampleGrid(A.map((row) => [1, ...row]), addBiasUnit(units)) : makeUnitGrid(layer, A);
}

/** Return values by source and unit without the biases' row, in the shape of W. */
const makeWeightGrid = (layer, values) => ({
  values: values.slice(1),
  rowAxis: trace.layers[layer - 1].units,
  columnAxis: trace.layers[layer].units,
  getWeight: (row, unit) => ({ layer, unit, source: row + 1 }),
});

const makeBiasGrid = (layer, values) => ({
  values: values.slice(0, 1),
  rowAxis: SCALAR_AXIS,
  columnAxis: trace.layers[layer].units,
  getWeight: (_, unit) => ({ layer, unit, source: 0 }),
});

/** Return values by source and unit in the shape of W or, in Θ notation, of Θ. */
function makeParameterGrid(layer, values) {
  if (!isTheta()) return makeWeightGrid(layer, values);
  return transposeGrid({
    values,
    rowAxis: addBiasUnit(trace.layers[layer - 1].units),
    columnAxis: trace.layers[layer].units,
    getWeight: (source, unit) => ({ layer, unit, source }),
  });
}

const isExcerpt = (axis) => axis.shown.length < axis.size;

// The units of an excerpt are not consecutive, so each is labeled with its number.
const needsLabels = (axis) => isExcerpt(axis) && !("markedIndex" in axis);

/** Return the column indices of `grid` in blocks that each fit the width of the step. */
function splitColumns(grid, scale) {
  const characterCount = Math.max(...grid.values.flat().map((value) => formatMantissa(value, scale).length));
  const cellEms = 0.5 * characterCount + 0.7;
  const reservedEms = 3.2 + (isExcerpt(grid.columnAxis) ? 1.6 : 0) + (needsLabels(grid.rowAxis) ? 1.5 : 0)
    + (scale.power ? 2.6 : 0);
  const availableEms = (document.getElementById("step").clientWidth - 24) / MIN_FONT_SIZE - reservedEms;
  const columns = [...grid.values[0].keys()];
  const blockCount = Math.ceil(columns.length / Math.max(Math.floor(availableEms / cellEms), 1));
  const blockSize = Math.ceil(columns.length / blockCount);
  return Object.values(Object.groupBy(columns, (column) => Math.floor(column / blockSize)));
}

function renderCell(grid, row, column, scale) {
  const { values, rowAxis, columnAxis, getWeight } = grid;
  const weight = getWeight?.(row, column);
  const isMarked = (rowAxis.size > 1 && row === rowAxis.markedIndex)
    || (columnAxis.size > 1 && column === columnAxis.markedIndex);
  const attributes = {
    class: [isMarked && "marked", weight && "weight", isSelected(weight) && "selected"],
    title: String(values[row][column]),
    onclick: weight && (() => selectItem(weight)),
  };
  return createHtml("td", attributes, formatMantissa(values[row][column], scale));
}

function renderBlock(grid, columns, scale) {
  const { values, rowAxis, columnAxis } = grid;
  const hasRowLabels = needsLabels(rowAxis);
  const hasColumnLabels = needsLabels(columnAxis) || columns.length < values[0].length;
  const hasMoreColumns = isExcerpt(columnAxis) && columns.at(-1) === values[0].length - 1;
  const renderDots = (dots) => createHtml("td", { class: "dots" }, dots);
  const renderLabel = (axis, index) => createHtml("th", {}, String(axis.shown[index] + 1));
  const renderRow = (label, ...cells) => createHtml("tr", {}, hasRowLabels && (label ?? createHtml("th")), cells);
  return createHtml("table", {},
    hasColumnLabels && renderRow(null, columns.map((column) => renderLabel(columnAxis, column))),
    values.map((_, row) => renderRow(renderLabel(rowAxis, row),
      columns.map((column) => renderCell(grid, row, column, scale)), hasMoreColumns && renderDots("⋯"))),
    isExcerpt(rowAxis) && renderRow(null, columns.map(() => renderDots("⋮")), hasMoreColumns && renderDots("⋱")));
}

function renderFigure(name, role, body, footer) {
  return createHtml("figure", { class: ["matrix", role] },
    createHtml("figcaption", {}, renderTex(name)),
    createHtml("div", { class: "body" }, body),
    createHtml("span", { class: "shape" }, footer));
}

/** Return a matrix. If it is too wide for the screen, its columns continue in further blocks. */
function renderMatrix(name, grid, role = "", scale = findCommonScale(grid.values)) {
  const blocks = splitColumns(grid, scale).map((columns) => renderBlock(grid, columns, scale));
  const body = [scale.power !== 0 && renderTex(`10^{${scale.power}}`), createHtml("div", { class: "blocks" }, blocks)];
  const shape = [grid.rowAxis, grid.columnAxis].map((axis) => axis.size.toLocaleString("en")).join(" × ");
  return renderFigure(name, role, body, shape);
}

const renderScalar = (name, value, scale) => renderFigure(name, "scalar", formatScaled(value, scale));

/** Return figures and TeX operators in a line. An operator stays with the next figure at a line break. */
function renderEquation(...parts) {
  const renderOperator = (source) => createHtml("span", { class: "operator" }, renderTex(source, true));
  const terms = [];
  let openTerm = null;
  for (const part of flattenContent(parts)) {
    const isOperator = typeof part === "string";
    if (!openTerm) {
      const isFactor = terms.length > 0 && !isOperator;
      openTerm = createHtml("div", { class: "term" }, isFactor && renderOperator("·"));
      terms.push(openTerm);
    }
    openTerm.append(isOperator ? renderOperator(part) : part);
    if (!isOperator) openTerm = null;
  }
  return createHtml("div", { class: "equation" }, terms);
}

const renderParentheses = (...parts) => createHtml("div", { class: "parentheses" }, renderEquation(parts));

/** Use the largest font in which every equation fits on one line, or else let the lines break. */
function fitEquations(container) {
  container.style.fontSize = `${MAX_FONT_SIZE}px`;
  container.classList.add("unbroken");
  const widestLine = Math.max(...[...container.children].map((line) => line.offsetWidth));
  container.classList.remove("unbroken");
  let fontSize = clamp((MAX_FONT_SIZE * container.clientWidth) / (1.04 * widestLine), MIN_FONT_SIZE, MAX_FONT_SIZE);
  // `splitColumns` estimates widths, so a font with wider digits may need a smaller size.
  do {
    container.style.fontSize = `${fontSize}px`;
    fontSize -= 0.5;
  } while (container.scrollWidth > container.clientWidth && fontSize > MIN_FONT_SIZE - 4);
}
