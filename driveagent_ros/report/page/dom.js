// Text reaches the page only as text nodes, never as markup.
const CONSTANTS = JSON.parse(document.getElementById("constants").textContent);
const COLOURS = new Map(CONSTANTS.colours);
const $ = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const seconds = (value) => `${value.toFixed(2)} s`;
const duration = (value) => (value < 1 ? `${(value * 1000).toFixed(value < 0.01 ? 1 : 0)} ms` : `${value.toFixed(1)} s`);

// The least of 1, 2, 5, 10, 20... that is at least `size`.
function roundUp(size) {
  const decade = 10 ** Math.floor(Math.log10(size));
  return decade * [1, 2, 5, 10].find((factor) => factor * decade >= size * 0.999);
}
