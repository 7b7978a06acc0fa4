// One case, with the trials of one arm, of a pair, or of all.

const MOST_FINDINGS = 5;

function folded(label, text, open = false) {
  return text && element("details", { open }, element("summary", {}, label), element("pre", {}, text));
}

function table(style, [heads, ...rows]) {
  const row = (cells, tag) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return rows.length > 0 && element("table", { class: style }, element("thead", {}, row(heads, "th")), element("tbody", {}, rows.map((cells) => row(cells, "td"))));
}

function note(text) {
  return text && element("p", { class: "note" }, text);
}

// Those that the filters ask for come first. The rest of a long list is folded, so that the answer stays in sight.
function findingList(findings, state) {
  const isSought = ([, where, , code]) => code === state.finding || (Boolean(state.class) && where.toLowerCase().startsWith(state.class.toLowerCase()));
  const items = [...findings].sort((a, b) => isSought(b) - isSought(a)).map(([severity, where, text, code]) =>
    element("li", { class: `is-${severity}` }, element("b", {}, where), severity === "warning" ? " (a warning): " : ": ", text, " ", element("code", {}, code)));
  const rest = items.length > MOST_FINDINGS + 1 ? items.splice(MOST_FINDINGS) : [];
  return [element("ul", {}, items), rest.length > 0 && element("details", {}, element("summary", {}, counted(rest.length, "more finding")), element("ul", {}, rest))];
}

function trialDetails(trial, arm, prompt, state) {
  const isRepaired = trial.repairs.length > 0;
  const repair = (each) => [element("h4", {}, each.title), note(each.wrong && `It was told: ${each.wrong}`), table("changes", [["Field", "Before", "After"], ...each.changes]), note(each.note)];
  const step = (each, _, all) => [
    element("h4", {}, each.title),
    note(each.note),
    each.texts.map(([label, text], index) => folded(label, text, index === each.texts.length - 1 && !isRepaired && (all.length > 1 || !trial.drawing))),
  ];
  const steps = trial.steps.map(step);
  return [
    element("p", {}, trial.headline),
    folded("All scores", trial.scores),
    findingList(trial.findings, state),
    trial.drawing && drawn(trial, arm),
    table("nodes", trial.nodes),
    folded("Final answer", trial.final, !trial.drawing),
    trial.repairs.map(repair),
    folded("System prompt", trial.prompt ?? prompt),
    isRepaired ? element("details", {}, element("summary", {}, "Every call, word for word"), steps) : steps,
  ];
}

// The picture is one that flowassay drew. A user's own file opens only in a tab of its own.
function fileDetails([name, { note, preview, whole }]) {
  const missing = ({ target }) => target.replaceWith("Its picture is in the folder “files” beside this page, which is missing.");
  return [
    element("h3", {}, name),
    element("p", { class: "note" }, whole && element("a", { href: whole, target: "_blank", rel: "noopener" }, "Open the whole file"), " ", note),
    preview && element("div", { class: "pages", tabindex: 0 }, element("img", { src: preview, alt: name, onerror: missing })),
  ];
}

function armColumn(view, item, details, arm) {
  const { run, state } = view;
  const [name, trials, body] = [run.arms[arm], item.trials.filter((trial) => trial[0] === arm), element("div", {})];
  const show = (trial) => {
    buttons.forEach((each, index) => each.setAttribute("aria-pressed", trials[index] === trial));
    const aside = view.isLeftOut(trial) && "The report's scores leave this trial out.";
    body.replaceChildren(element("div", {}, note(aside), trialDetails(details.trials[item.trials.indexOf(trial)], name, run.prompts[arm], state)));
  };
  const buttons = trials.map((trial) => {
    const { text, says, style } = view.badge(trial);
    const choose = () => (amend({ [`at.${name}`]: trial[1], [`path.${name}`]: "" }), show(trial));
    return button(`Repeat ${trial[1]}: ${text}`, choose, { class: style, title: says, name: false });
  });
  const asked = state[`at.${name}`] ?? state.repeat;
  const first = asked ? trials.find((trial) => String(trial[1]) === asked) : trials.find((trial) => view.matches(item, trial)) ?? trials[0];
  if (first) show(first);
  else body.append(trials.length ? warning(`This arm has no repeat “${asked}” of this case.`) : "It has no trial of this case.");
  return element("article", { style: `border-color: ${run.colours[arm]}` }, element("h3", {}, name), element("div", { class: "row" }, buttons), body);
}

// The arms that the reader chose here, or else those of the filters. With neither, it is none.
function chosenArms({ run, state, arms }) {
  const own = [...new Set([state.left, state.right].filter(Boolean))].map((name) => run.arms.indexOf(name));
  return state.all ? [] : own.length ? own : arms;
}

async function sideBySide(view, item) {
  const { run, state, filters } = view;
  const details = (await part(item.part))[item.id];
  const chosen = chosenArms(view);
  const hasMatch = (arm) => item.trials.some((trial) => trial[0] === arm && view.matches(item, trial));
  const arms = chosen.length ? chosen : [...run.arms.keys()].sort((a, b) => hasMatch(b) - hasMatch(a));
  const [left, right] = chosen.map((arm) => run.arms[arm]);
  const choose = (left, right) => go({ ...addressed(), left, right: left && right, all: left ? "" : 1 });
  const names = run.arms.map((name) => [name, name]);
  const included = new Set(view.cases);
  const listed = run.cases.filter((each) => each === item || included.has(each));
  const neighbour = (text, by, other = listed[listed.indexOf(item) + by]) =>
    button(text, () => go({ ...filters, case: other.id, left: state.left, right: state.right, all: state.all }), { disabled: !other });
  return [
    element(
      "div", { class: "row controls" },
      button("List of cases", () => go({ ...filters, row: item.id })), neighbour("Previous case", -1), neighbour("Next case", 1),
      run.arms.length > 1 && choice("Show", "left", (name) => choose(name, right), options([["", "all arms"], ...names], left)),
      run.arms.length > 1 && left && choice("Beside", "right", (name) => choose(left, name), options([["", "no other"], ...names.filter(([name]) => name !== left)], right)),
    ),
    element("h2", { tabindex: -1 }, item.id),
    note([`Case ${(listed.indexOf(item) + 1).toLocaleString("en")} of ${listed.length.toLocaleString("en")}`, ...Object.entries(item.tags).map(([tag, value]) => `${tag}: ${value}`)].join(" · ")),
    details.messages.length > 0 && element(
      "details", { open: true, class: "chat" }, element("summary", {}, "Earlier messages"),
      details.messages.map(([role, text]) => element("div", {}, element("b", {}, role), element("pre", {}, text))),
    ),
    folded("The request", details.request, true),
    folded("Expected", details.expected, details.expected.split("\n").length < 9),
    element(
      "div", { class: "beside" },
      details.files.length > 0 && element("aside", {}, details.files.map(fileDetails)),
      element("div", { class: "arms" }, arms.map((arm) => armColumn(view, item, details, arm))),
    ),
  ];
}
