"""An export that is ready to answer a study's cases on Dify's engine."""

import base64
import json
import mimetypes
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.documents import SUFFIXES, sources
from flowassay.inputs.files import read_bytes
from flowassay.inputs.jsontext import at, strings_in
from flowassay.platforms.dify.arm import chats, models, wiring
from flowassay.platforms.dify.arm.cells import INPUT, columns_in, filled
from flowassay.platforms.dify.arm.fixtures import files_named, read_fixtures, refuse_lacking, settings_in
from flowassay.platforms.dify.arm.outcomes import TraceReader, handling
from flowassay.platforms.dify.engine.export import MODELS
from flowassay.platforms.dify.engine.inputs import start_inputs
from flowassay.platforms.dify.engine.jobs import Job
from flowassay.platforms.dify.engine.running import DifyEngine
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.engine import ModelAnswer, ModelCall
from flowassay.platforms.testing.fixtures import Test
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import WorkflowFault, as_text
from flowassay.records import Case, FilePart, digest
from flowassay.storage.blobs import digest_of
from flowassay.targets.difyform import refuse_variables
from flowassay.targets.systems import history_of, input_of
from flowassay.targets.target import BEGAN, KEPT, Request
from flowassay.targets.workflow import App, CallModel, ExportKeys, Outcome

_LIKE_A_KEY = re.compile(r"(?s)(?=.*\d)(?=.*[A-Za-z]).*|\S{20,}")
_FOR_THE_EDITOR = re.compile(r"selected|desc|width|height|isIn\w+|iteration_id|loop_id|_.*")
_TOO_LONG = (
    "the conversation so far is longer than the max_length of the workflow's variable. Raise that in a copy."
)


class DifyApp(App):
    """Refuses, as it is made, whatever would keep a case from a true answer."""

    def __init__(
        self,
        workflow: Workflow,
        keys: ExportKeys,
        cases: Sequence[Case],
        fields: Any,
        folder: Path,
        where: str,
    ) -> None:
        self._keys, self._fields, self._folder = keys, list(fields or ()), folder
        path = folder / keys.workflow
        self._engine = DifyEngine(workflow)
        export = self._engine.export
        if not (starts := export.of_kind("start")):
            raise InputError(f"{where}: {path} has no start node that could take a case.")
        if at(export.data, "workflow", "features", "sensitive_word_avoidance", "enabled"):
            raise InputError(
                f"{where}: only a server can do the moderation that {path} has. Turn it off in a copy."
            )
        self._start, reached = starts[0], export.reached_from(starts[:1])
        self._live = [name for name in export.nodes if name in reached]
        titles = Counter(map(workflow.title, self._live))
        self._titles = {
            name: title if titles[title := workflow.title(name)] == 1 else f"{title} ({name})"
            for name in self._live
        }
        self._fixtures, self._files = read_fixtures(keys.fixtures, folder)
        refuse_variables(strings_in(keys.inputs), f"{where}.inputs")
        refuse_variables(settings_in(self._fixtures), f"{where}.fixtures")
        self._wire(cases, where)
        wiring.refuse_unclear_answer(keys, export, reached, fields, where)
        job = self._vet(cases, where)
        refuse_lacking(job, self._live, where)
        self._find_models(
            [name for name in self._live if export.kind(name) in MODELS and name not in job.pinned], cases
        )
        self._given = [
            title
            for name, title in self._titles.items()
            if job.fixtures_of(name) or export.kind(name) == "http-request"
        ]
        self._find_secrets(cases)
        first_values = self._fixtures.get("conversation", {})
        self._carried = chats.carried_variables(export, self._live, self._private, first_values, cases, where)
        self.version = self._version()

    def _wire(self, cases: Sequence[Case], where: str) -> None:
        export, has_files = self._engine.export, any(case.files for case in cases)
        tags = list(dict.fromkeys(tag for case in cases for tag in case.tags))
        self._inputs = wiring.Inputs(self._keys, export.nodes[self._start], export.is_chat, cases, where)
        read = dict.fromkeys(
            columns_in([self._inputs.given, self._fixtures, self._keys.today], [INPUT, *tags])
        )
        for column in read:
            refuse_unknown(column, [INPUT, *tags], f"{where}: the cases have no column {quote(column)}.")
        self.columns = [column for column in read if column != INPUT]
        nodes = self._engine.workflow.nodes
        paths = {
            (each.node, each.field) for name in self._live if name in nodes for each in nodes[name].references
        }
        if has_files and not (self._inputs.form.file_variables or ("sys", "files") in paths):
            raise InputError(
                f"{where}: the cases have files, and the workflow has no variable for them. "
                'If the column "file" is only a tag, give it another name.'
            )
        if not (read or has_files or export.is_chat):
            for name in self._inputs.form.file_variables:
                raise InputError(
                    f'{where}: {name} takes a file. Name each case\'s file in the column "file".'
                )
            raise InputError(
                f"{where}: the workflow has no variable for a case's input, so no case would reach it."
            )

    def _vet(self, cases: Sequence[Case], where: str) -> Job:
        """Try each case on the start node, as a server would before it ran anything. Give the last one's job."""
        start = self._engine.export.nodes[self._start]
        needed = list(columns_in([self._fixtures, self._keys.today]))
        varies = any(columns_in(self._fixtures, [INPUT, *self.columns]))
        for case in cases:
            request = Request([{"role": "system", "content": ""}, *case.parts], columns=case.tags)
            try:
                if empty := [column for column in needed if column not in (INPUT, *case.tags)]:
                    is_found = empty[0] in columns_in(self._fixtures.get("knowledge"))
                    advice = ". Write [] for a search that finds nothing" if is_found else ""
                    raise ValueError(f"its column {quote(empty[0])} is empty{advice}")
                services = self._services(request, dict.fromkeys(case.files, ""))
                start_inputs(services.test, start, self._files)
                if varies and (fault := next(self._engine.problems(services), None)):
                    raise ValueError(fault.rstrip("."))
            except (ValueError, WorkflowFault) as problem:
                said = str(problem).replace("the test gives none", "neither a column nor inputs gives it")
                raise InputError(
                    f"{where}: the workflow cannot take the case {quote(case.id)}: {said}."
                ) from None
        for service in self._fixtures:
            known = [each for each in self._engine.services if each != "llm"]
            refuse_unknown(service, known, f"{where}.fixtures: there is no service {quote(service)}.")
        titles = [
            each for name in self._engine.export.nodes for each in (name, self._engine.workflow.title(name))
        ]
        for title in self._fixtures.get("nodes", ()):
            refuse_unknown(title, titles, f"{where}.fixtures.nodes: there is no node {quote(title)}.")
        job = Job(self._engine.export, self._engine.workflow, services)
        if fault := next(self._engine.problems(services), None):
            raise InputError(f"{where}: {fault}")
        return job

    def _find_models(self, names: list[str], cases: Sequence[Case]) -> None:
        workflow, export = self._engine.workflow, self._engine.export
        text = next(((self._start, name) for name in self._inputs.text_variables), ("sys", "query"))
        self._settings = {name: models.settings_of(export.nodes[name]) for name in names}
        self.parameters = {self._titles[name]: each.parameters for name, each in self._settings.items()}
        given = {(self._start, name): tokens for name, tokens in self._inputs.token_ranges(cases).items()}
        ways = models.ways_through(workflow, names)
        self.stages = {
            self._titles[name]: models.stage_of(
                name, workflow, export, text, given, as_text(self._fixtures), ways
            )
            for name in names
        }
        self.viewers = [self._titles[name] for name in names if at(export.nodes[name], "vision", "enabled")]

    def _find_secrets(self, cases: Sequence[Case]) -> None:
        """What the cases themselves hold is in the run already, and hiding it would spoil the answers."""
        self._hider = self._engine.hider([self._fixtures])
        given = self._fixtures.get("env", {})
        declared = self._engine.secrets(given)
        keys = filter(_LIKE_A_KEY.fullmatch, self._hider.known)
        in_cases = "\n".join(
            text
            for case in cases
            for text in strings_in([case.input, case.expected, as_text(case.expected), case.messages])
        )
        self.secrets = [each for each in [*declared, *keys] if each not in in_cases]
        self._private = handling(self.secrets, given, self._engine)

    def _version(self) -> str:
        export, keys = self._engine.export, self._keys
        nodes = {
            name: {
                key: each
                for key, each in export.nodes[name].items()
                if not _FOR_THE_EDITOR.fullmatch(str(key))
            }
            for name in self._live
        }
        variables = [
            {name: [each.get("value_type"), each.get("value")] for name, each in declared.items()}
            for declared in (export.environment, export.conversation)
        ]
        files = files_named(self._fixtures, self._files) + files_named(keys.inputs, self._folder)
        graph = [nodes, [edge for edge in export.edges if edge[0] in nodes], variables, export.is_chat]
        as_field = [
            name
            for name in self._fields
            if any(name in each.returns for each in self._engine.workflow.nodes.values())
        ]
        wired = [self._inputs.given, keys.answer, as_field, keys.today, self._fixtures, files]
        wired += [self._carried] if export.is_chat else []
        return digest(json.loads(json.dumps([graph, wired])))  # YAML can have keys that are not text.

    def cell_files(self, cases: Sequence[Case]) -> dict[str, str]:
        found = {}
        places = [
            (each, folder, set(strings_in(each)))
            for each, folder in ((self._fixtures, self._files), (self._inputs.given, self._folder))
        ]
        for case in cases if self.columns else ():
            cells = {**dict.fromkeys(self.columns), **case.tags, INPUT: None}
            files = []
            for settings, folder, fixed in places:
                files += files_named(
                    [each for each in strings_in(filled(settings, cells)) if each not in fixed], folder
                )
            if files:
                found[case.id] = digest(files)
        return found

    @property
    def description(self) -> dict[str, str]:
        path = Path(self._keys.workflow)
        unsent = dict.fromkeys(name for each in self._settings.values() for name in each.unsent)
        said = {
            "workflow": path.name if path.is_absolute() else self._keys.workflow,
            "inputs": "; ".join(self._inputs.describe()),
            "answer": ", ".join(self._keys.answers),
            "today": self._keys.today,
            "from fixtures": ", ".join(self._given),
            "not sent": ", ".join(unsent),
        }
        return {key: text for key, text in said.items() if text}

    def require(self) -> None:
        self._engine.require()

    def _services(self, request: Request, contents: Mapping[FilePart, str]) -> Services:
        """Set up one run. `contents` has each of the case's files in base64."""
        is_chat = self._engine.export.is_chat
        history, request = chats.split(request) if is_chat else ([], request)
        text = input_of(request)
        cells = {**dict.fromkeys(self.columns), **request.columns, INPUT: text}
        files = [{"file": _with_extension(file), "base64": contents[file]} for file in request.files]
        today = filled(self._keys.today, cells)
        now = datetime.fromtimestamp(request.setup.get(BEGAN) or time.time(), UTC)
        test = Test(
            name="",
            input=self._inputs.values(cells, files, self._folder),
            query=[text] if is_chat else {},
            history=history,
            data={"conversation": request.setup.get(KEPT, {})},
            today=str(_date(today) if today else now.date()),
            now=None if today else now,
        )
        return Services(test, filled(self._fixtures, cells), frozenset(), complete=False, folder=self._files)

    def has_room_for(self, request: Request) -> bool:
        test = self._services(request, dict.fromkeys(request.files, "")).test
        return self._inputs.form.has_room_for(test.input)

    def run(self, request: Request, call: CallModel) -> Outcome:
        if history_of(request) and not self.has_room_for(request):
            return Outcome([], error=f"SetupError: {_TOO_LONG}")
        contents = {file: _in_base64(file) for file in request.files}
        files = {content: file for file, content in contents.items()}

        def model(asked: ModelCall) -> ModelAnswer:
            sent = models.request_for(asked, self._settings[asked.node], files)
            is_free_text = self._engine.export.kind(asked.node) == "llm" and not asked.schema
            return models.answer_from(call(self._titles[asked.node], sent), is_free_text)

        trace = self._engine.run(self._services(request, contents), model)
        reader = TraceReader(self._engine, self._titles, self._settings, self._private, self._hider)
        kept = {**request.setup.get(KEPT, {}), **trace.kept}
        outcome = reader.outcome(trace, self._keys, self._fields)
        return replace(outcome, kept={name: kept[name] for name in self._carried if name in kept})


def _date(today: Any) -> date:
    try:
        return datetime.fromisoformat(str(today)).date()
    except ValueError:
        raise ValueError(f"today must be a date such as 2027-03-15, and is {quote(today)}") from None


def _in_base64(file: FilePart) -> str:
    if digest_of(content := read_bytes(sources[file.digest])) != file.digest:
        raise InputError(f"{sources[file.digest]}: the file has changed since it was attached.")
    return base64.b64encode(content).decode()


def _with_extension(file: FilePart) -> str:
    """Dify tells a file's type by its name."""
    is_true = file.media_type not in SUFFIXES or mimetypes.guess_type(file.name)[0] == file.media_type
    extension = f".{file.media_type.partition('/')[2]}"
    return file.name if is_true or file.name.endswith(extension) else file.name + extension
