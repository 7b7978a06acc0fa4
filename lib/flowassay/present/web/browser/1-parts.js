// The trial browser. Its state is the address, so any view can be linked to. Text only ever goes in as text.
// These files are joined in order into one script. This one makes elements and addresses, and loads the data.
"use strict";

const root = document.getElementById("trials");
const parts = new Map();

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value !== false) made.setAttribute(name, value);
  }
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

// A control's name is how the focus finds it again when the view is redrawn.
function button(text, onclick, attributes = {}) {
  return element("button", { type: "button", name: text, onclick, ...attributes }, text);
}

// Each of the options is [value, text].
function options(listed, chosen) {
  return listed.map(([value, text]) => element("option", { value, selected: value === (chosen ?? "") }, text));
}

function choice(label, name, onchange, ...children) {
  return element("label", {}, label, element("select", { name, onchange: (event) => onchange(event.target.value) }, children));
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function addressed() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice("#trials".length)));
}

function address(state) {
  return `#trials?${new URLSearchParams(Object.entries(state).filter(([, value]) => value !== "" && value != null))}`;
}

function go(state) {
  location.hash = address(state);
}

// Puts a small choice into the address, and adds no step to the history.
function amend(changes) {
  history.replaceState(history.state, "", address({ ...addressed(), ...changes }));
}

// A part is gzipped JSON. It is in the page, or for a large run in a script beside it.
function part(name) {
  if (!parts.has(name)) parts.set(name, packed(name).then(unpack));
  return parts.get(name);
}

function packed(name) {
  const inline = document.getElementById(`part-${name}`);
  if (inline) return Promise.resolve(inline.value ?? inline.textContent);
  return new Promise((resolve, reject) => {
    const onload = () => resolve(window.flowassayParts[name]);
    const onerror = () => reject(new Error("This run is large, so its answers are in the folder “trials” beside this page, which is missing."));
    document.head.append(element("script", { src: `trials/${name}.js`, onload, onerror }));
  });
}

function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// The trials that a link names one by one, as keys. They stand beside that link, and null means that it is gone.
async function heldTrials(name) {
  if (!document.querySelector(`data#part-${CSS.escape(name)}`)) return null;
  return new Set((await part(name)).map((key) => JSON.stringify(key)));
}
