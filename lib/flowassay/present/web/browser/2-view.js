// Which trials an address means, and how to say that. A trial is [arm, repeat, marks, ...values].

// One mark of a trial must meet all the filters of a family, so a finding and its severity go together.
const FAMILIES = [["class", "finding", "severity"], ["first"], ["ending"], ["cause"], ["error"]];
const MARK_WORDS = { first: "First fault", class: "Any fault", finding: "Finding", ending: "Ending", cause: "Cause", severity: "Severity", error: "Error" };
const CELLS = new Map([["both", [true, true]], ["only_a", [true, false]], ["only_b", [false, true]], ["neither", [false, false]]]);
// The keys that say where the reader is within the filtered trials. The others are filters.
const WITHIN = /^(case|left|right|all|page|row|at\..*|path\..*)$/s;

class View {
  constructor(run, state, among) {
    Object.assign(this, { run, state, among });
    this.filters = Object.fromEntries(Object.entries(state).filter(([key]) => !WITHIN.test(key)));
    this.column = Math.max(0, run.metrics.findIndex((metric) => metric.name === state.metric));
    this.metric = run.metrics[this.column] ?? { label: "score" };
    this.best = this.metric.maximum ? (this.metric.higher_is_better ? this.metric.maximum : this.metric.minimum) : null;
    this.arms = [...new Set([state.arm, state.beside].filter(Boolean))].map((name) => run.arms.indexOf(name));
    this.cell = this.arms.length === 2 && CELLS.get(state.cell);
    this.tags = Object.keys(state).filter((key) => key.startsWith("tag.") && state[key]).map((key) => [key.slice(4), state[key]]);
    this.wanted = FAMILIES.map((keys) => keys.filter((key) => state[key])).filter((keys) => keys.length).map((keys) => this.marked((mark) => keys.every((key) => mark[key] === state[key])));
    this.isLeftOut = this.marked((mark) => mark.left_out);
    const standing = (name) => this.marked((mark) => name in mark && mark[name] === this.metric.name);
    [this.isUnmeasured, this.isUncompared, this.isUnshared] = ["unmeasured", "uncompared", "unshared"].map(standing);
    this.count();
  }

  marked(fits) {
    const fitting = this.run.marks.map(fits);
    return (trial) => trial[2].some((mark) => fitting[mark]);
  }

  count() {
    const { state } = this;
    const found = this.run.cases.filter((item) => this.admits(item)).map((item) => [item, item.trials.filter((trial) => this.fits(item, trial))]);
    const all = found.reduce((sum, [, trials]) => sum + trials.length, 0);
    this.leftOut = found.reduce((sum, [, trials]) => sum + trials.filter(this.isLeftOut).length, 0);
    // The chapter on sampling comes before any trial is left out, so its counts are of the whole run.
    this.isWhole = Boolean(state.whole) || Number(state.trials) === all;
    this.trials = this.isWhole ? all : all - this.leftOut;
    this.cases = found.filter(([, trials]) => trials.some((trial) => this.isWhole || !this.isLeftOut(trial))).map(([item]) => item);
  }

  value(trial) {
    return trial[3 + this.column] ?? null;
  }

  // Whether the report's comparisons of the metric use this trial. One that was not measured counts at its best.
  isCompared(trial) {
    return (this.value(trial) !== null || this.isUnmeasured(trial)) && !this.isUncompared(trial);
  }

  admits(item) {
    const { state } = this;
    if (this.tags.some(([tag, value]) => item.tags[tag] !== value)) return false;
    if (state.search && !`${item.id} ${item.request}`.toLowerCase().includes(state.search.toLowerCase())) return false;
    if (!this.cell && !state.disagree) return true;
    const values = (arm) => item.trials.filter((trial) => trial[0] === arm && this.isCompared(trial)).map((trial) => this.value(trial) ?? this.best);
    const isInCell = (own, side) => own.length && own.every((value) => value === 1) === this.cell[side];
    if (this.cell && !this.arms.map(values).every(isInCell)) return false;
    const compared = this.arms.length === 2 ? this.arms : [...this.run.arms.keys()];
    const means = state.disagree && compared.map(values).filter((own) => own.length).map((own) => own.reduce((a, b) => a + b) / own.length);
    return !means || Math.max(...means) - Math.min(...means) > 1e-9;
  }

  fits(item, trial) {
    const { state } = this;
    if (this.arms.length && !this.arms.includes(trial[0])) return false;
    if (state.repeat && String(trial[1]) !== state.repeat) return false;
    if (state.outcome && (this.value(trial) === null || (this.value(trial) === this.best) !== (state.outcome === "pass"))) return false;
    if (state.counted && (!this.isCompared(trial) || this.isUnshared(trial))) return false;
    if (state.among && !this.among?.has(JSON.stringify([item.id, this.run.arms[trial[0]], String(trial[1])]))) return false;
    return this.wanted.every((has) => has(trial));
  }

  matches(item, trial) {
    return this.fits(item, trial) && (this.isWhole || !this.isLeftOut(trial));
  }

  // The filters with some changed. What a link promised no longer applies then.
  changed(changes) {
    return { ...this.filters, trials: "", cases: "", ...changes };
  }

  badge(trial) {
    const value = this.value(trial);
    if (value === null) return { text: this.isUnmeasured(trial) ? "?" : "–", says: this.isUnmeasured(trial) ? "not measured" : "no score", style: "" };
    const style = this.best === null ? "" : value === this.best ? "good" : "bad";
    if (this.metric.yes_no) return { text: value === this.best ? "✓" : "✗", says: `${this.metric.label}: ${value ? "yes" : "no"}`, style };
    const text = Math.abs(value) >= 10 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(2)));
    return { text, says: `${this.metric.label}: ${text}`, style };
  }

  word(key, value) {
    const words = this.run.words[key] ?? {};
    return Object.hasOwn(words, value) ? words[value] : value;
  }

  // The filters that need saying in words, each with the keys that lift it.
  conditions() {
    const { state, run } = this;
    const sides = this.cell && [state.arm, state.beside].map((arm, side) => `${arm} ${this.cell[side] ? "always passes" : "fails at least once"}`);
    return [
      ...Object.keys(MARK_WORDS).map((key) => state[key] && [`${MARK_WORDS[key]}: ${this.word(key, state[key])}`, key]),
      ...this.tags.map(([tag, value]) => !run.tags[tag]?.includes?.(value) && [`${tag}: ${value}`, `tag.${tag}`]),
      sides && [`Cases in which ${sides.join(" and ")}`, "cell"],
      state.counted && [`Trials that count towards “${this.metric.label}”`, "counted"],
      state.among && [`The trials that the link counted${state.about ? ` (${state.about})` : ""}`, "among", "about"],
    ].filter(Boolean);
  }

  // What the address names, and this report does not have.
  unknown() {
    const { state, run } = this;
    const lacks = (noun, name, known) => name && !known.includes(name) && `This report has no ${noun} “${name}”.`;
    return [
      ...[state.arm, state.beside, state.left, state.right].map((name) => lacks("arm", name, run.arms)),
      state.case && lacks("case", state.case, run.cases.map((item) => item.id)),
      state.among && !this.among && "The address comes from another version of this report, which had a link that this one has not.",
    ].filter(Boolean);
  }

  unknownMetric() {
    const { metric } = this.state;
    return metric && metric !== this.metric.name && `This report has no score “${metric}”, so “${this.metric.label}” is shown.`;
  }

  // Says so if a link counted other trials than its filters find, as one from a notebook's own subset may.
  brokenPromise() {
    const differs = (noun, found, promised = this.state[`${noun}s`]) =>
      promised && Number(promised) !== found && `The link counted ${counted(Number(promised), noun)}, but its filters find ${found.toLocaleString("en")} in this report.`;
    return differs("trial", this.trials) || differs("case", this.cases.length);
  }
}

function warning(text) {
  return text && element("p", { class: "warning", role: "alert" }, text);
}
