// The list of cases, with its filters.

const PAGE_SIZE = 50;

function filterForm(view) {
  const { run, state, metric } = view;
  const set = (name) => (value) => go(view.changed({ [name]: value }));
  const oneOf = (label, name, values, none = "any") => choice(label, name, set(name), options([["", none], ...values.map((value) => [String(value), value])], state[name]));
  const groups = ["first", "class", "finding", "ending", "cause"];
  const chosen = groups.filter((key) => state[key]).map((key) => `${key}:${state[key]}`)[0];
  const group = (key) => {
    const values = [...new Set(run.marks.map((mark) => mark[key]).filter(Boolean))];
    return values.length > 0 && element("optgroup", { label: MARK_WORDS[key] }, options(values.map((value) => [`${key}:${value}`, view.word(key, value)]), chosen));
  };
  const marks = groups.map(group).filter(Boolean);
  const chooseMark = (value) => go(view.changed({ severity: "", ...Object.fromEntries(groups.map((key) => [key, value.startsWith(`${key}:`) ? value.slice(key.length + 1) : ""])) }));
  const repeats = new Set();
  for (const item of run.cases) for (const trial of item.trials) repeats.add(trial[1]);
  const outcomes = metric.yes_no ? [["pass", "passed"], ["fail", "failed"]] : [["pass", "the best score"], ["fail", "any other score"]];
  const form = element(
    "form", { onsubmit: (event) => event.preventDefault() },
    oneOf("Arm", "arm", run.arms, "all"),
    run.arms.length > 1 && (state.arm || state.beside) && oneOf("Beside", "beside", run.arms, "no other"),
    repeats.size > 1 && oneOf("Repeat", "repeat", [...repeats].sort((a, b) => a - b)),
    Object.entries(run.tags).map(([tag, values]) => oneOf(tag[0].toUpperCase() + tag.slice(1), `tag.${tag}`, values)),
    marks.length > 0 && choice("What happened", "finding", chooseMark, options([["", "anything"]], chosen), marks),
    choice("Score", "metric", set("metric"), options(run.metrics.map((each) => [each.name, each.label]), metric.name)),
    view.best !== null && choice("Outcome", "outcome", set("outcome"), options([["", "any"], ...outcomes], state.outcome)),
    element("label", {}, "Search", element("input", { type: "search", name: "search", value: state.search ?? "", onchange: (event) => set("search")(event.target.value) })),
    run.arms.length > 1 && element("label", { class: "tick" }, element("input", { type: "checkbox", name: "disagree", checked: !!state.disagree, onchange: (event) => set("disagree")(event.target.checked ? 1 : "") }), "Arms disagree"),
    button("Clear", () => go({})),
  );
  // On a phone the form would fill the screen.
  return element("details", { class: "filters", open: innerWidth > 700 }, element("summary", {}, "Filters"), form);
}

function summary(view) {
  const { state, metric } = view;
  const lift = ([text, ...keys]) => button(text, () => go(view.changed(Object.fromEntries(keys.map((key) => [key, ""])))), { class: "condition", title: "Remove this filter" });
  const outcome = state.outcome && (state.outcome === "pass" ? "passed" : "not passed");
  const chosen = [[state.arm, state.beside].filter(Boolean).join(" and "), state.repeat && `repeat ${state.repeat}`, ...view.tags.map((tag) => tag.join(" ")), outcome, state.search && `“${state.search}”`, state.disagree && "arms disagree"].filter(Boolean);
  return [
    element("h2", { id: "found", tabindex: -1 }, `${counted(view.trials, "trial")} in ${counted(view.cases.length, "case")}${chosen.length ? `: ${chosen.join(", ")}` : ""}`),
    warning(view.brokenPromise()),
    element("p", { class: "row" }, view.conditions().map(lift)),
    view.leftOut > 0 && element(
      "p", { class: "row" }, `The report's scores leave out ${counted(view.leftOut, view.isWhole ? "such trial" : "further trial")}.`,
      button(view.isWhole ? "Hide them" : "Show them", () => go(view.changed({ whole: view.isWhole ? "" : 1 })), { name: "whole" }),
    ),
    view.trials > 0 && element(
      "p", { class: "note" }, `A trial is one answer to one case. Each mark is a trial's score for “${metric.label}”${metric.about ? ` (${metric.about})` : ""}. `,
      "A ? was not measured, a – has no score, and a faint mark is outside the filters. ", element("span", { class: "keys" }, "The arrow keys move between cases and marks."),
    ),
  ];
}

// Tab stops only at the cases, as a page can have thousands of marks.
function moveByArrow(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey || event.ctrlKey || event.shiftKey) return;
  const row = event.target.closest("tr");
  const links = [...(event.currentTarget.rows[row.sectionRowIndex + step[0]]?.querySelectorAll("a") ?? [])];
  links[Math.min([...row.querySelectorAll("a")].indexOf(event.target) + step[1], links.length - 1)]?.focus();
  event.preventDefault();
}

function listing(view) {
  const { run, state, cases, filters } = view;
  const arms = view.arms.length ? view.arms.filter((arm) => arm >= 0) : [...run.arms.keys()];
  const pages = Math.max(1, Math.ceil(cases.length / PAGE_SIZE));
  const atRow = cases.findIndex((item) => item.id === state.row);
  const page = atRow >= 0 ? 1 + Math.floor(atRow / PAGE_SIZE) : Math.min(Math.max(Math.floor(Number(state.page)) || 1, 1), pages);
  const mark = (item, trial) => {
    const { text, says, style } = view.badge(trial);
    const arm = run.arms[trial[0]];
    const href = address({ ...filters, case: item.id, left: view.arms.length ? "" : arm, [`at.${arm}`]: trial[1] });
    const title = `${arm}, repeat ${trial[1]}, ${says}`;
    return element("a", { class: `mark ${style} ${view.matches(item, trial) ? "" : "dim"}`, href, title, "aria-label": title, tabindex: -1 }, text);
  };
  const row = (item) => element(
    "tr", { "data-case": item.id },
    element("td", {}, element("a", { href: address({ ...filters, case: item.id }) }, item.id), element("div", { class: "request", title: item.request }, item.request)),
    arms.map((arm) => element("td", { class: "marks" }, item.trials.filter((trial) => trial[0] === arm).map((trial) => mark(item, trial)))),
  );
  const heads = arms.map((arm) => element("th", { class: "arm", style: `border-color: ${run.colours[arm]}` }, run.arms[arm]));
  const turn = (text, to) => button(text, () => go({ ...filters, page: to }), { disabled: to < 1 || to > pages, name: false });
  return [
    filterForm(view),
    summary(view),
    cases.length > 0 && element("div", { class: "table" }, element(
      "table", { class: `cases ${arms.length > 2 ? "" : "few"}` },
      element("thead", {}, element("tr", {}, element("th", {}, "case"), heads)),
      element("tbody", { onkeydown: moveByArrow }, cases.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(row)),
    )),
    pages > 1 && element("p", { class: "row" }, turn("Previous", page - 1), `Page ${page} of ${pages}`, turn("Next", page + 1)),
  ];
}
