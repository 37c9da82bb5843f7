// Text from a log reaches the page only through these functions, and only as text.

const SVG = "http://www.w3.org/2000/svg";
// Controls other than tab and line end, bidirectional controls, invisible spaces and tags, and lone surrogates.
const UNSAFE =
  /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u2028\u2029\u2060\ufeff\p{Bidi_Control}\p{Cs}\u{e0000}-\u{e007f}]|\r(?!\n)/gu;

const part = (id) => document.getElementById(id);

/** `text`, with every character that could hide or reorder others spelled as an escape. */
function visible(text) {
  return text.replace(UNSAFE, (character) => {
    const code = character.codePointAt(0).toString(16);
    return code.length > 4 ? `\\U${code.padStart(8, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

/** Replace what `node` holds. Children may be strings, nodes, arrays of them, or false or null for nothing. */
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) node.append(typeof child === "string" ? visible(child) : child);
  }
  return node;
}

/** An element from a description such as "p.quiet.small". */
function el(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, children);
}

function set(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, visible(String(value)));
  return node;
}

const shape = (tag, attributes) => set(document.createElementNS(SVG, tag), attributes);

function button(description, action, ...children) {
  const node = set(el(`button${description}`, children), { type: "button" });
  node.addEventListener("click", action);
  return node;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}
