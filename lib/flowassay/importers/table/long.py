"""A long table of results: one row for each case, arm and repeat."""

from itertools import islice
from statistics import median
from typing import get_args

from msgspec.structs import replace

from flowassay.errors import InputError, quote, suggest
from flowassay.importers import names
from flowassay.importers.imported import Imported, counted, error_trial, make_trial
from flowassay.importers.options import Options
from flowassay.importers.outages import ended_in_error
from flowassay.importers.table.blanks import count_blanks, settle_blanks
from flowassay.importers.table.columns import FIXED, Column, Role, Roles
from flowassay.importers.table.errors import outages_among, take_errors
from flowassay.importers.table.rows import keys_of, own_cases, study_cases
from flowassay.inputs import cells
from flowassay.inputs.columns import Cells
from flowassay.inputs.sheets import Sheet, cell_text, column_key
from flowassay.records import MEASURES, Source, Study, Termination, Trial
from flowassay.storage.trials import Trials

# A typical call that takes longer than this is more likely to be in milliseconds.
LONGEST_SECONDS = 100
_TERMINATIONS = get_args(Termination)


class LongTables:
    """Reads an import's long tables. A column's role is decided by the options, then its name, then its values."""

    def __init__(
        self, sheets: list[Sheet], study: Study | None, options: Options, run: Study | None, held: list[str]
    ) -> None:
        self.sheets, self.study, self.options, self.metrics = sheets, study, options, options.metrics
        self.tags = {tag for case in run.cases for tag in case.tags} if run else set()
        if run:
            # A run with no headline is from a release that took every number for a metric.
            held = held if run.metric else run.lower_is_better
            self.metrics |= {*held, *run.truths.values()} - {*options.tags}

    def read(self, sheet: Sheet, notes: list[str]) -> Imported:
        """Read one of the tables, and add to the `notes` on it."""
        others = [name for name in sheet.columns if name not in FIXED]
        all_are_outages = "error" in self.options.columns
        candidates = [name for name in others if name not in (*self.metrics, *self.options.tags)]
        # With nothing else that could be a score, a yes/no column of errors is the score.
        scores = sum(names.meaning(name) in ("metric", None) or name in self.metrics for name in others)
        flags = all_are_outages or bool(self.study) or scores > 1
        errors, of_errors = take_errors(sheet, ["error"] if all_are_outages else candidates, flags)
        columns = [Column(sheet, name) for name in others]
        roles = self._roles([each for each in columns if each.cells or each.name not in of_errors])
        metrics = roles.having(Role.SCORES)
        if not metrics and not self.study:
            advice = "Name one with --metric COLUMN. To score its outputs, add --study STUDY.yaml."
            raise InputError(" ".join([f"{sheet.path}: no column holds scores.", *roles.sentences(), advice]))
        broken_off = sheet.cells("finish_reason").where(lambda reason: ended_in_error(str(reason)))
        outages = {row: errors.pop(row, "") for row in broken_off}
        answers = ["output"] if self.study else metrics
        outages |= errors if all_are_outages else outages_among(sheet, errors, of_errors, answers)
        for scored in map(sheet.cells, metrics):
            for row in outages:
                del scored[row]
        kept = len(errors.keys() - outages)
        if of_errors:
            notes.append(f"Errors are in {', '.join(of_errors)}.")
        notes += counted("Rows whose error is about the answer keep their scores", kept)
        notes += self._blanks(sheet, metrics, outages)
        trials = _trials(sheet, roles, outages)
        if self.study:
            for name in roles.having(Role.TAG) + roles.having(Role.LABEL):
                roles.of[name] = "the study has the cases"
        source = Source("table", sheet.path.name)
        cases = study_cases(sheet, self.study) if self.study else own_cases(sheet, roles, notes)
        higher = {name: True for name in metrics if cells.are_verdicts(sheet.cells(name).distinct())}
        units = {column_key(sheet.headings[name]): (ours, by) for ours, (name, by) in roles.measures.items()}
        notes += roles.sentences()
        return Imported(source, cases, trials, notes, higher_is_better=higher, measures=units)

    def _blanks(self, sheet: Sheet, metrics: list[str], outages: dict[int, str]) -> list[str]:
        """Settle the headline's blanks, and count those of the other metrics. People's labels are meant to be few."""
        scores = [name for name in metrics if name not in self.options.truths.values()]
        headline = column_key(
            self.options.metric or ("" if self.study else names.headline_among(scores)) or ""
        )
        said = count_blanks(sheet, [name for name in scores if name != headline], outages)
        if headline in scores:
            return settle_blanks(sheet, [headline], headline, self.options, outages) + said
        if self.options.fills_blanks:
            raise InputError(f"{sheet.path}: --blank is for the headline's column. Name it with --metric.")
        return said

    def _roles(self, columns: list[Column]) -> Roles:
        roles = Roles({column.name: "" for column in columns})
        # A column with our own name for a measure, or with the total, comes before its rivals.
        for column in sorted(columns, key=lambda each: (each.name not in MEASURES, "total" not in each.name)):
            if column.name not in self.options.tags:
                roles.of[column.name] = _as_measure(column, roles)
        for column in columns:
            name, is_tag = column.name, column.name in self.options.tags
            if name in self.metrics and name not in MEASURES:
                roles.of[name] = Role.SCORES
            elif not is_tag and not roles.having(Role.CALL) and _is_shared_call(column):
                roles.of[name] = Role.CALL
            else:
                roles.of[name] = roles.of[name] or roles.by_name(column, is_tag)
        left = [column for column in columns if not roles.of[column.name]]
        numeric = [each for each in left if each.values and (not each.strays or names.is_outcome(each.name))]
        scores = roles.having(Role.SCORES) + [column.name for column in numeric]
        has_headline = bool(self.study or self.options.metric or any(map(names.is_outcome, scores)))
        is_alone = len(scores) == 1 and not self.study
        roles.of |= {each.name: self._as_numbers(each, is_alone) for each in numeric}
        roles.of |= {each.name: _as_text(each, has_headline) for each in left if each not in numeric}
        return roles

    def _as_numbers(self, column: Column, is_alone: bool) -> Role | str:
        if column.meaning == "metric":
            return Role.SCORES
        if why := column.counter_or_clock():
            return why
        if column.meaning == "fact" or (column.name in self.tags and not is_alone and not column.change):
            return column.as_tag()
        # Arms may happen to agree on a yes/no or a share. Other numbers on which they agree belong to the case.
        if is_alone or all(0 <= value <= 1 for value in column.values.distinct()):
            return Role.SCORES
        if self._is_set_by("case", "arm", column.name):
            return column.as_tag()
        is_setting = self._is_set_by("arm", "case", column.name)
        return "it never changes within an arm, so it is a setting" if is_setting else Role.SCORES

    def _is_set_by(self, key: str, other: str, name: str) -> bool:
        """Tell whether a column has one value for each `key`, though some `key` came with several of the `other`."""
        first: dict[str, tuple[float, str]] = {}
        compared = False
        for sheet in self.sheets:
            values = sheet.cells(name).mapped(cells.number_in).by_row()
            for value, own, now in zip(values, sheet.texts(key), sheet.texts(other), strict=True):
                if value is not None:
                    earlier, beside = first.setdefault(own, (value, now))
                    if earlier != value:
                        return False
                    compared = compared or beside != now
        return compared


def _as_measure(column: Column, roles: Roles) -> Role | str:
    """Add the column to the measures if it is one. Give "" if its name is no measure's."""
    measure, factor = names.measure(column.name)
    if not measure:
        return ""
    if measure in roles.measures:
        return f"{roles.measures[measure][0]} already gives the {measure}"
    if column.name not in MEASURES:
        typical = median([cells.number_in(cell) or 0 for cell in islice(column.cells.values(), 1000)] or [0])
        if column.strays:
            return f"{column.sheet.row_word} {min(column.strays)} holds no number"
        if typical * (factor or 1) > 1e8:
            return "a time"
        if factor is None and typical > LONGEST_SECONDS:
            return f"its unit is not clear. Add --column seconds={column.name}, or name it {column.name}_ms"
    roles.measures[measure] = column.name, factor or 1
    return Role.MEASURE


def _as_text(column: Column, has_headline: bool) -> Role | str:
    if not column.strays:
        return "it is empty"
    if len(column.values) >= len(column.strays) and (column.meaning == "metric" or column.change):
        # It may be the score, so reading it strictly names the cell to mend.
        why = f"{column.sheet.row_word} {min(column.strays)} holds text among its numbers"
        return why if has_headline else Role.SCORES
    is_of_errors = {*names.words(column.name)} & {"error", "exception", "failure"}
    return "the text of errors" if is_of_errors else column.as_tag()


def _is_shared_call(column: Column) -> bool:
    if column.meaning != "call":
        return False
    calls, arms, cases = map(column.sheet.texts, (column.name, "arm", "case"))
    answers = {(calls[row], arms[row], cases[row]) for row in column.cells.where(cells.is_filled)}
    return len({answer[:2] for answer in answers}) < len(answers)


def _trials(sheet: Sheet, roles: Roles, outages: dict[int, str]) -> Trials:
    """Check the columns, and give the trials, each of which is made from its row when it is asked for."""
    metrics, call = roles.having(Role.SCORES), next(iter(roles.having(Role.CALL)), "")
    counts = ["repeat", *(name for ours, (name, _) in roles.measures.items() if ours.endswith("tokens"))]
    columns = dict.fromkeys(["repeat", *(name for name, _ in roles.measures.values()), *metrics])
    numbers = dict.fromkeys(columns, Cells.empty(sheet.size))
    numbers |= cells.numeric_columns(sheet, columns, columns, counts)
    for metric in metrics:
        cells.refuse_mixed_units(sheet, metric, numbers[metric])
    if "cost" in roles.measures:
        cells.refuse_other_currencies(sheet, roles.measures["cost"][0])
    key_of, terminations = keys_of(sheet, numbers["repeat"]), _terminations(sheet)
    measures = [(ours, numbers[name].by_row(), factor) for ours, (name, factor) in roles.measures.items()]
    scores = [(name, numbers[name].by_row()) for name in metrics]
    outputs, reasons, calls = map(sheet.texts, ("output", "finish_reason", call))
    adds_tokens = "tokens" not in roles.measures

    def trial_on(number: int) -> Trial:
        step = {ours: value * by for ours, own, by in measures if (value := own[number]) is not None}
        if adds_tokens and "input_tokens" in step and "output_tokens" in step:
            step["tokens"] = step["input_tokens"] + step["output_tokens"]
        key, recorded = key_of(number), {name: own[number] for name, own in scores}
        if number in outages:
            trial = replace(error_trial(key, outages[number]), recorded=recorded, output=outputs[number])
        else:
            trial = make_trial(key, recorded, outputs[number], finish_reason=reasons[number], **step)
        if terminations[number] or call:
            termination = trial.termination or terminations[number]
            trial = replace(trial, termination=termination, call=calls[number] or "")
        return trial

    return Trials(trial_on, sheet.numbers)


def _terminations(sheet: Sheet) -> list[Termination | None]:
    texts = sheet.cells("termination").mapped(lambda cell: cell_text(cell).casefold())
    for number, text in texts.where(lambda text: text not in _TERMINATIONS).items():
        advice = suggest(text, _TERMINATIONS)
        raise InputError(f"{sheet.place(number)}: termination cannot be {quote(text)}. {advice}")
    return texts.by_row()
