// DOM construction, and the conversion of a small subset of TeX to native MathML.

/** Flatten nested arrays, and drop the falsy items that conditional content leaves. */
const flattenContent = (items) => items.flat(Infinity).filter(Boolean);

function makeElementFactory(namespace) {
  return (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element[name] = value;
      else if (name === "class" && Array.isArray(value)) element.classList.add(...flattenContent(value));
      else if (value != null) element.setAttribute(name, value);
    }
    element.append(...flattenContent(children)); // a string becomes text, never markup
    return element;
  };
}
const createHtml = makeElementFactory("http://www.w3.org/1999/xhtml");
const createSvg = makeElementFactory("http://www.w3.org/2000/svg");
const createMathml = makeElementFactory("http://www.w3.org/1998/Math/MathML");

const TEX = String.raw;

// The CSS class that colors each symbol.
const SYMBOL_CLASSES = { δ: "backward", Δ: "gradient", D: "gradient" };
for (const letter of "AaZzẐẑNnXx") SYMBOL_CLASSES[letter] = "forward";

/** Return MathML for TeX with {}, ^, _, \frac, \sum, \text, \op (a function's name), \left, \right and \quad. */
function renderTex(source, isDisplay = false) {
  const tokens = source.match(/\\(?:text|op)\{[^}]*\}|\\[a-z]+|\d+(?:\.\d+)?|\S/gu);
  let scriptDepth = 0;
  const parseFence = () => createMathml("mo", { stretchy: "true" }, tokens.shift());

  function parseRow(endToken) {
    const items = [];
    while (tokens.length && tokens[0] !== endToken) items.push(parseScripts());
    tokens.shift();
    return createMathml("mrow", {}, items);
  }

  function parseScripts() {
    const hasLimits = tokens[0] === "\\sum";
    const base = parseAtom();
    const scripts = {};
    scriptDepth += 1;
    while (tokens[0] === "_" || tokens[0] === "^") scripts[tokens.shift()] = parseAtom();
    scriptDepth -= 1;
    const { _: subscript, "^": superscript } = scripts;
    if (!subscript && !superscript) return base;
    const [bothTag, subscriptTag, superscriptTag] =
      hasLimits ? ["munderover", "munder", "mover"] : ["msubsup", "msub", "msup"];
    let tag = bothTag;
    if (!superscript) tag = subscriptTag;
    if (!subscript) tag = superscriptTag;
    return createMathml(tag, { class: base.getAttribute("class") }, base, subscript, superscript);
  }

  function parseAtom() {
    const token = tokens.shift();
    const argument = token.slice(token.indexOf("{") + 1, -1);
    if (token === "{") return parseRow("}");
    if (token === "\\frac") return createMathml("mfrac", {}, parseAtom(), parseAtom());
    if (token === "\\left") return createMathml("mrow", {}, parseFence(), parseRow("\\right"), parseFence());
    if (token === "\\sum") return createMathml("mo", {}, "∑");
    if (token === "\\quad") return createMathml("mspace", { width: "1em" });
    if (token.startsWith("\\text")) return createMathml("mtext", {}, argument.replaceAll(" ", "\u00a0"));
    if (token.startsWith("\\op")) return createMathml("mi", { class: "function" }, argument);
    if (/^\d/.test(token)) return createMathml("mn", {}, token);
    if (/[ΘΔΦ]/.test(token)) return createMathml("mi", { mathvariant: "normal", class: SYMBOL_CLASSES[token] }, token);
    if (/[Ẑẑ]/.test(token)) {
      // Unicode has no mathematical italic form of these letters.
      return createMathml("mrow", { class: SYMBOL_CLASSES[token] }, createMathml("mi", { class: "accented" }, token));
    }
    if (/\p{L}|∂/u.test(token)) return createMathml("mi", { class: SYMBOL_CLASSES[token] }, token);
    const isTight = /[′⊤/|:∇]/.test(token) || (token === "," && scriptDepth > 0);
    const spacing = isTight ? { lspace: "0", rspace: "0" } : {};
    return createMathml("mo", { stretchy: "false", ...spacing }, token === "-" ? "−" : token);
  }

  return createMathml("math", { displaystyle: String(isDisplay) }, parseRow());
}

/** Return the nodes of a sentence that has TeX between dollar signs. */
function renderProse(text) {
  return text.split(/(\$[^$]*\$[.,:]?)/).map((part, index) => {
    if (index % 2 === 0) return part;
    const [, source, punctuation] = part.split("$");
    return createHtml("span", { class: "unbreakable" }, renderTex(source), punctuation);
  });
}

/** Reduce the font size of `element` until it is at most `maxWidth` pixels wide. */
function shrinkToWidth(element, maxWidth) {
  const width = element.getBoundingClientRect().width;
  if (width <= maxWidth) return;
  const fontSize = parseFloat(getComputedStyle(element).fontSize);
  element.style.fontSize = `${(0.97 * fontSize * maxWidth) / width}px`;
}
