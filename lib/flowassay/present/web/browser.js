// The trial browser. Its state is the address, so any view can be linked to. Text only ever goes in as text.
"use strict";

const PAGE_SIZE = 50;
const MARK_GROUPS = { class: "Has a fault of the class", first: "Its first fault is", finding: "Has the finding", ending: "Ended as", cause: "Cause" };
const CELLS = { both: [true, true], only_a: [true, false], only_b: [false, true], neither: [false, false] };
const root = document.getElementById("trials");
const parts = new Map();
let readingAt = 0;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value !== false) made.setAttribute(name, value);
  }
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

// A part is gzipped JSON. It is in the page, or for a large run in a script beside it.
function part(name) {
  if (!parts.has(name)) parts.set(name, packed(name).then(unpack));
  return parts.get(name);
}

function packed(name) {
  const inline = document.getElementById(`part-${name}`);
  if (inline) return Promise.resolve(inline.textContent);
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

function address(state, changes) {
  const entries = Object.entries({ ...state, ...changes }).filter(([, value]) => value !== "" && value != null);
  return `#trials?${new URLSearchParams(entries)}`;
}

function go(state, changes) {
  location.hash = address(state, { page: "", ...changes });
}

// The run under one set of filters. A trial is [arm, repeat, marks, ...values].
class View {
  constructor(run, state) {
    Object.assign(this, { run, state });
    const index = Math.max(0, run.metrics.findIndex((metric) => metric.name === state.metric));
    this.metric = run.metrics[index] ?? { name: "score" };
    this.value = (trial) => trial[3 + index] ?? null;
    this.best = this.metric.maximum ? (this.metric.higher_is_better ? this.metric.maximum : this.metric.minimum) : null;
    this.marks = Object.keys(MARK_GROUPS).filter((group) => state[group]).map((group) => run.marks.indexOf(`${group}:${state[group]}`));
    this.arm = state.arm ? run.arms.indexOf(state.arm) : null;
    this.pair = CELLS[state.cell] ? [state.a, state.b].map((name) => run.arms.indexOf(name)) : null;
  }

  matches(trial) {
    const value = this.value(trial);
    if (this.arm !== null && trial[0] !== this.arm) return false;
    if (this.pair && !this.pair.includes(trial[0])) return false;
    if (this.state.outcome && (value === null || (value === this.best) !== (this.state.outcome === "pass"))) return false;
    return this.marks.every((mark) => trial[2].includes(mark));
  }

  valuesByArm(item) {
    const values = this.run.arms.map(() => []);
    for (const trial of item.trials) if (this.value(trial) !== null) values[trial[0]].push(this.value(trial));
    return values;
  }

  includes(item) {
    const { state } = this;
    if (Object.keys(this.run.tags).some((tag) => state[`tag.${tag}`] && item.tags[tag] !== state[`tag.${tag}`])) return false;
    if (state.search && !`${item.id} ${item.request}`.toLowerCase().includes(state.search.toLowerCase())) return false;
    if (this.pair) {
      const byArm = this.valuesByArm(item);
      const fits = (arm, side) => byArm[arm]?.length && byArm[arm].every((value) => value === 1) === CELLS[state.cell][side];
      if (!this.pair.every(fits)) return false;
    }
    if (state.disagree) {
      const means = this.valuesByArm(item).filter((values) => values.length).map((values) => values.reduce((a, b) => a + b) / values.length);
      if (!(Math.max(...means) - Math.min(...means) > 1e-9)) return false;
    }
    return item.trials.some((trial) => this.matches(trial));
  }

  badge(trial) {
    const value = this.value(trial);
    if (value === null) return { text: "–", style: "" };
    const style = this.best === null ? "" : value === this.best ? "good" : "bad";
    return { text: this.metric.yes_no ? (value === this.best ? "✓" : "✗") : figure(value), style };
  }
}

function figure(value) {
  return Math.abs(value) >= 10 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(2)));
}

function options(values, chosen, text = (value) => value) {
  return values.map((value) => element("option", { value, selected: value === chosen }, text(value)));
}

function filters({ run, state, metric, best }) {
  const choice = (label, name, values, chosen = state[name], any = element("option", { value: "" }, "any")) =>
    element("label", {}, label, element("select", { name, onchange: (event) => go(state, { [name]: event.target.value }) }, any, options(values, chosen)));
  const [marked] = Object.keys(MARK_GROUPS).filter((group) => state[group]).map((group) => `${group}:${state[group]}`);
  const groups = Object.entries(MARK_GROUPS).map(([group, label]) => {
    const marks = run.marks.filter((mark) => mark.startsWith(`${group}:`)).sort();
    return marks.length > 0 && element("optgroup", { label }, options(marks, marked, (mark) => mark.slice(group.length + 1)));
  });
  const chooseMark = ({ target }) => {
    const [group, ...rest] = target.value.split(":");
    go(state, Object.fromEntries(Object.keys(MARK_GROUPS).map((name) => [name, name === group ? rest.join(":") : ""])));
  };
  return element(
    "form", { onsubmit: (event) => event.preventDefault() },
    choice("Arm", "arm", run.arms),
    Object.entries(run.tags).map(([tag, values]) => choice(tag[0].toUpperCase() + tag.slice(1), `tag.${tag}`, values)),
    run.marks.length > 0 && element("label", {}, "Finding", element("select", { name: "finding", onchange: chooseMark }, element("option", { value: "" }, "any"), groups)),
    choice("Metric", "metric", run.metrics.map((each) => each.name), metric.name, null),
    best !== null && choice("Outcome", "outcome", ["pass", "fail"]),
    element("label", {}, "Search", element("input", { type: "search", name: "search", value: state.search ?? "", onchange: (event) => go(state, { search: event.target.value }) })),
    element("label", { class: "tick" }, element("input", { type: "checkbox", name: "disagree", checked: !!state.disagree, onchange: (event) => go(state, { disagree: event.target.checked ? 1 : "" }) }), "Arms disagree"),
    element("button", { type: "button", onclick: () => go({}, {}) }, "Clear"),
  );
}

function listing(view) {
  const { run, state } = view;
  const cases = run.cases.filter((item) => view.includes(item));
  const trials = cases.reduce((sum, item) => sum + item.trials.filter((trial) => view.matches(trial)).length, 0);
  const pages = Math.max(1, Math.ceil(cases.length / PAGE_SIZE));
  const page = Math.min(Math.max(Math.floor(Number(state.page)) || 1, 1), pages);
  const mark = (item, trial) => {
    const { text, style } = view.badge(trial);
    const href = address(state, { case: item.id, shown: `${trial[0]}.${trial[1]}` });
    return element("a", { class: `mark ${style} ${view.matches(trial) ? "" : "dim"}`, href, title: `repeat ${trial[1]}` }, text);
  };
  const row = (item) => element(
    "tr", {},
    element("td", {}, element("a", { href: address(state, { case: item.id }) }, item.id), element("div", { class: "request", title: item.request }, item.request)),
    run.arms.map((_, arm) => element("td", { class: "marks" }, item.trials.filter((trial) => trial[0] === arm).map((trial) => mark(item, trial)))),
  );
  const heads = run.arms.map((name, arm) => element("th", { class: "arm", style: `border-color: ${run.colours[arm]}` }, name));
  const turn = (text, to) => element("button", { disabled: to < 1 || to > pages, onclick: () => go(state, { page: to }) }, text);
  const cell = view.pair && ` in which ${[state.a, state.b].map((arm, side) => `${arm} ${CELLS[state.cell][side] ? "always passes" : "fails at least once"}`).join(" and ")}`;
  const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
  return [
    filters(view),
    element("p", { id: "found" }, `${counted(trials, "trial")} in ${counted(cases.length, "case")}${cell || ""}. Each mark is one trial's “${view.metric.name}”.`),
    element("div", { class: "table" }, element(
      "table", {},
      element("thead", {}, element("tr", {}, element("th", {}, "case"), heads)),
      element("tbody", {}, cases.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(row)),
    )),
    pages > 1 && element("p", { class: "row" }, turn("Previous", page - 1), `Page ${page} of ${pages}`, turn("Next", page + 1)),
  ];
}

function folded(label, text, open = false) {
  return text && element("details", { open }, element("summary", {}, label), element("pre", {}, text));
}

function nodeTable([heads, ...rows]) {
  const row = (cells, tag) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", { class: "nodes" }, element("thead", {}, row(heads, "th")), element("tbody", {}, rows.map((cells) => row(cells, "td"))));
}

function trialDetails(trial, prompt) {
  const drawing = element("figure", {});
  // Drawn and escaped by flowassay, in workflow/drawing.py.
  drawing.innerHTML = trial.drawing ?? "";
  const step = (each, _, all) => [
    element("h4", {}, each.title),
    each.note && element("p", { class: "note" }, each.note),
    each.texts.map(([label, text], index) => folded(label, text, index === each.texts.length - 1 && (all.length > 1 || !trial.drawing))),
  ];
  return [
    element("p", {}, trial.headline),
    folded("All scores", trial.scores),
    trial.drawing && drawing,
    element("ul", {}, trial.findings.map(([severity, where, text]) => element("li", { class: `is-${severity}` }, element("b", {}, where), " ", text))),
    trial.nodes.length > 0 && nodeTable(trial.nodes),
    folded("System prompt", trial.prompt ?? prompt),
    trial.steps.flatMap(step),
  ];
}

// The picture is one that flowassay drew. A user's own file opens only in a tab of its own.
function fileDetails([name, { note, preview, whole }]) {
  const missing = ({ target }) => target.replaceWith("Its picture is in the folder “files” beside this page, which is missing.");
  return [
    element("h3", {}, name),
    element("p", { class: "note" }, whole && element("a", { href: whole, target: "_blank", rel: "noopener" }, "Open the whole file"), " ", note),
    preview && element("div", { class: "pages" }, element("img", { src: preview, alt: name, onerror: missing })),
  ];
}

async function sideBySide(view, item) {
  const { run, state } = view;
  const details = (await part(item.part))[item.id];
  const [shownArm, shownRepeat] = (state.shown ?? "").split(".").map(parseFloat);
  const column = (arm) => {
    const trials = item.trials.filter((trial) => trial[0] === arm);
    const body = element("div", {});
    const choose = (trial) => {
      buttons.forEach((button, index) => button.setAttribute("aria-pressed", trials[index] === trial));
      body.replaceChildren(element("div", {}, trialDetails(details.trials[item.trials.indexOf(trial)], run.prompts[arm])));
    };
    const buttons = trials.map((trial) => element("button", { onclick: () => choose(trial), title: `repeat ${trial[1]}` }, `${trial[1]}: ${view.badge(trial).text}`));
    const first = trials.find((trial) => arm === shownArm && trial[1] === shownRepeat) ?? trials.find((trial) => view.matches(trial)) ?? trials[0];
    if (first) choose(first);
    return element("article", { style: `border-color: ${run.colours[arm]}` }, element("h3", {}, run.arms[arm]), first ? element("div", { class: "row" }, buttons) : "No trial.", body);
  };
  const leading = [shownArm, view.arm, ...(view.pair ?? [])].filter((arm) => run.arms[arm] !== undefined);
  const listed = run.cases.filter((each) => each === item || view.includes(each));
  const neighbour = (text, by) => {
    const other = listed[listed.indexOf(item) + by];
    return element("button", { disabled: !other, onclick: () => (location.hash = address(state, { case: other.id, shown: "" })) }, text);
  };
  return [
    element("p", { class: "row" }, element("button", { onclick: () => (location.hash = address(state, { case: "", shown: "" })) }, "All cases"), neighbour("Previous case", -1), neighbour("Next case", 1)),
    element("h2", {}, item.id),
    element("p", { class: "note" }, Object.entries(item.tags).map(([tag, value]) => `${tag}: ${value}`).join(" · ")),
    details.messages.length > 0 && element(
      "details", { open: true, class: "chat" }, element("summary", {}, "Earlier messages"),
      details.messages.map(([role, text]) => element("div", {}, element("b", {}, role), element("pre", {}, text))),
    ),
    folded("The request", details.request, true),
    folded("Expected", details.expected, details.expected.split("\n").length < 9),
    element(
      "div", { class: "beside" },
      details.files.length > 0 && element("aside", {}, details.files.map(fileDetails)),
      element("div", { class: "arms" }, [...new Set([...leading, ...run.arms.keys()])].map(column)),
    ),
  ];
}

async function route() {
  const hash = location.hash;
  const browsing = /^#trials(\?|$)/.test(hash);
  const was = document.body.classList.contains("browsing");
  if (browsing && !was) readingAt = scrollY;
  document.body.classList.toggle("browsing", browsing);
  if (!browsing) {
    if (was) scrollTo(0, readingAt);
    return;
  }
  let content;
  try {
    const view = new View(await part("index"), Object.fromEntries(new URLSearchParams(hash.slice("#trials".length))));
    const item = view.run.cases.find((each) => each.id === view.state.case);
    content = item ? await sideBySide(view, item) : listing(view);
  } catch (error) {
    content = element("p", { class: "warning" }, error.message);
  }
  if (hash !== location.hash) return;
  const focused = document.activeElement?.name;
  root.lastElementChild.replaceWith(element("div", { "data-shows": hash }, content));
  if (focused) root.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus();
  scrollTo(0, 0);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", route);
route();
