// Number formatting. A scale is { power, decimals }: it shows value / 10^power with fixed decimals.

const MAX_DECIMALS = 8;

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const getMagnitude = (value) => Math.floor(Math.log10(value));
const findLargest = (values) => Math.max(0, ...values.flat(Infinity).filter(Number.isFinite).map(Math.abs));
const mapMatrix = (matrix, transform) =>
  matrix.map((values, row) => values.map((value, column) => transform(value, row, column)));

/** Use the typographic minus and infinity signs, and drop the sign of a zero. */
const formatSigns = (text) => text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "−").replace("Infinity", "∞");

const formatSuperscript = (power) =>
  [...String(power)].map((character) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[character] ?? "⁻").join("");

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Return `value` to `digits` significant digits. */
function formatNumber(value, digits = 4) {
  const size = Math.abs(value);
  if (!Number.isFinite(value) || (Number.isInteger(value) && size < 1e6)) return formatSigns(String(value));
  if (size >= 1e-4 && size < 1e6) {
    return formatSigns(size >= 10 ** (digits - 1) ? value.toFixed(0) : value.toPrecision(digits));
  }
  const [mantissa, power] = value.toExponential(digits - 1).split("e");
  return `${formatSigns(mantissa)}×10${formatSuperscript(Number(power))}`;
}

/** Return `value` to two digits, in as few characters as possible. */
function formatCompact(value) {
  const isExtreme = value && Math.abs(Math.log10(Math.abs(value))) > 3;
  return isExtreme ? formatSigns(value.toExponential(1)) : formatNumber(value, 2);
}

/** Return `value` as TeX. */
function formatTexNumber(value, digits = 4) {
  const [mantissa, exponent] = formatNumber(value, digits).split("×");
  if (!exponent) return TEX`\text{${mantissa}}`;
  return TEX`\text{${mantissa}}×10^{${Number(value.toExponential(digits - 1).split("e")[1])}}`;
}

/** Return one scale for all of `values`, so that columns align and terms can be added by hand. */
function findCommonScale(values, extraDecimals = 0) {
  const size = findLargest(values);
  if (size < 1e4 && values.flat(Infinity).every(Number.isInteger)) return { power: 0, decimals: 0 };
  const magnitude = size ? getMagnitude(size) : 0;
  if (Math.abs(magnitude) > 2) return { power: magnitude, decimals: 2 + extraDecimals };
  return { power: 0, decimals: [4, 3, 3, 2, 1][magnitude + 2] + extraDecimals };
}

/** Return a scale for `values` that also shows three digits of the largest of `changes`. */
function findUpdateScale(values, changes) {
  const { power, decimals } = findCommonScale([values, changes]);
  const largestChange = findLargest(changes) / 10 ** power;
  if (!largestChange) return { power, decimals };
  return { power, decimals: clamp(2 - getMagnitude(largestChange), decimals, MAX_DECIMALS) };
}

const formatMantissa = (value, { power, decimals }) => formatSigns((value / 10 ** power).toFixed(decimals));

const formatScaled = (value, scale) =>
  formatMantissa(value, scale) + (scale.power ? `×10${formatSuperscript(scale.power)}` : "");
