"""Users' own code: a change to what it imports is noticed, and its provider's errors are not its own."""

import asyncio
import hashlib
import json
import socket
import subprocess
import sys

import pytest

import flowassay
from flowassay.errors import InputError
from flowassay.inputs import usercode
from flowassay.storage import store
from flowassay.storage.trials import stored_trials
from scripted import RESET, Raw, failure

AGENT = "def agent(messages, tools):\n    {}\n"
LAZY = AGENT.format("import core; return core.ANSWER")
EAGER = "import core\n" + AGENT.format("return core.ANSWER")


def loading(expression):
    head = "import importlib.util, pathlib, runpy\nHERE = pathlib.Path(__file__).parent\n"
    return {"mine.py": f"{head}ANSWER = {expression}\n" + AGENT.format("return ANSWER")}


LAYOUTS = {
    "direct": ("core.py", {"mine.py": EAGER}),
    "in a function": ("core.py", {"mine.py": LAZY}),
    "indirect": ("deep.py", {"mine.py": EAGER, "core.py": "from deep import *"}),
    "package": (
        "core/parts/text.py",
        {
            "mine.py": LAZY,
            "core/__init__.py": "from .parts.more import ANSWER",
            "core/parts/more.py": "from ..parts import text\nANSWER = text.ANSWER",
        },
    ),
    "no init": ("kit/text.py", {"mine.py": AGENT.format("from kit import text; return text.ANSWER")}),
    "by name": (
        "core.py",
        {"mine.py": "import importlib\n" + AGENT.format("return importlib.import_module('core').ANSWER")},
    ),
    "relative name": ("pkg/rel.py", loading("importlib.import_module('.rel', 'pkg').ANSWER")),
    "own package": (
        "pkg/rel.py",
        loading("__import__('pkg').ANSWER")
        | {
            "pkg/__init__.py": "import importlib\nANSWER = importlib.import_module('.rel', package=__package__).ANSWER"
        },
    ),
    "fromlist": ("pkg/rel.py", loading("__import__('pkg', fromlist=['rel']).rel.ANSWER")),
    "run by name": ("core.py", loading("runpy.run_module('core')['ANSWER']")),
    "run by path": ("pkg/rel.py", loading("runpy.run_path(str(HERE / 'pkg' / 'rel.py'))['ANSWER']")),
    "spec of a path": (
        "pkg/rel.py",
        loading(
            "importlib.util.spec_from_file_location('x', HERE / 'pkg/rel.py').loader.get_source('x')[10:-1]"
        ),
    ),
    "on sys.path": (
        "src/core.py",
        {
            "mine.py": "import sys, pathlib\nsys.path.append(str(pathlib.Path(__file__).parent / 'src'))\n"
            + EAGER
        },
    ),
}


def write(folder, files, **arms):
    study = {
        "kind": "agent",
        "cases": "cases.jsonl",
        "repeats": 1,
        "arms": arms or {"a": {"agent": "mine.py"}},
    }
    case = {"id": "c", "input": "Say it.", "mentions": ["right"]}
    for name, text in (files | {"study.yaml": json.dumps(study), "cases.jsonl": json.dumps(case)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def sample(folder, study=None):
    """How many trials were sampled, and the run's trials."""
    study = study or flowassay.load_study(folder / "study.yaml")
    outcome = asyncio.run(flowassay.sample(study, folder / "run", progress=False))
    return outcome.answered.total(), store.open_run(folder / "run").trials


def answers(folder, study=None):
    sampled, trials = sample(folder, study)
    return sampled, [trial.output for trial in trials]


@pytest.mark.parametrize(("changed", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_change_to_imported_code_is_sampled_again(tmp_path, changed, files):
    assert answers(write(tmp_path, files | {changed: "ANSWER = 'right'"})) == (1, ["right"])
    assert answers(write(tmp_path, {"unrelated.py": "1 / 0"})) == (0, ["right"])
    assert answers(write(tmp_path, {changed: "ANSWER = 'wrong'"})) == (1, ["wrong"])
    command = [sys.executable, "-m", "flowassay", "run", "study.yaml", "--run", "run"]
    assert "Trials sampled: 0" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize(("changed", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_two_studies_in_one_process_keep_their_own_modules(tmp_path, monkeypatch, changed, files):
    folders = [write(tmp_path / name, files | {changed: f"ANSWER = {name!r}"}) for name in ("one", "two")]
    monkeypatch.chdir(folders[0])
    monkeypatch.syspath_prepend("")
    studies = [flowassay.load_study(folder / "study.yaml") for folder in folders]
    assert list(map(answers, folders, studies)) == [(1, ["one"]), (1, ["two"])]


def test_a_module_that_comes_and_goes_is_noticed(tmp_path):
    optional = "try:\n    from extra import ANSWER\nexcept ImportError:\n    ANSWER = 'plain'"
    assert answers(write(tmp_path, {"mine.py": EAGER, "core.py": optional})) == (1, ["plain"])
    assert answers(write(tmp_path, {"extra.py": "ANSWER = 'extra'"})) == (1, ["extra"])
    (tmp_path / "extra.py").unlink()
    assert answers(write(tmp_path, {"mine.py": EAGER + "# edited"})) == (1, ["plain"])


def test_two_arms_keep_their_own_modules_or_are_refused(tmp_path):
    files = {f"{name}/core.py": f"ANSWER = {name!r}" for name in ("v1", "v2")}
    arms = {name: {"agent": f"{name}/mine.py"} for name in ("v1", "v2")}
    write(tmp_path, files | {"v1/mine.py": EAGER, "v2/mine.py": EAGER}, **arms)
    assert answers(tmp_path) == (2, ["v1", "v2"])
    with pytest.raises(InputError, match="share a name, which is imported inside a function"):
        sample(write(tmp_path, {"v1/mine.py": LAZY, "v2/mine.py": LAZY}, **arms))


def test_a_file_that_imports_nothing_local_keeps_its_handle(tmp_path, monkeypatch):
    source = "import json, yaml, flowassay, installed\ndef check(record, text): pass\n"
    library = ".venv/lib/python3/site-packages"
    write(
        tmp_path, {"checks.py": source, f"{library}/installed.py": "", "json.py": "1 / 0", "yaml.py": "1 / 0"}
    )
    monkeypatch.syspath_prepend(tmp_path / library)
    version = hashlib.sha256(source.encode()).hexdigest()[:16]
    assert usercode.load_function("checks.py:check", tmp_path, "check") == f"checks.py:check@{version}"


def test_a_scorer_follows_its_imports_and_shares_them_with_the_agent(tmp_path, cli):
    agent = "import core\n" + AGENT.format("core.SEEN.append(1); return 'right'")
    scorer = "def seen(case, trial):\n    import core\n    return len(core.SEEN)\nseen.lower_is_better = True"
    sample(write(tmp_path, {"mine.py": agent, "core.py": "SEEN = []", "judge.py": scorer}))
    for source, count in (("SEEN = []", 1), ("SEEN = [1, 2]", 2)):
        (tmp_path / "core.py").write_text(source)
        cli("score", tmp_path / "run", f"{tmp_path}/judge.py:seen")
        results = flowassay.load(tmp_path / "run")
        assert results.table["seen"].tolist() == [count] and not results.metrics["seen"].higher_is_better


def test_a_broken_import_names_both_files(tmp_path, cli):
    write(tmp_path, {"mine.py": EAGER, "core.py": "\n\ndef ("})
    assert "mine.py, line 1: SyntaxError: invalid syntax (core.py, line 3)" in cli(
        "validate", tmp_path / "study.yaml", exit=2
    )


CLIENTS = {
    "openai": "openai.OpenAI(base_url=URL, api_key='k', max_retries=0, timeout=1)"
    ".chat.completions.create(model='m', messages=messages)",
    "httpx": "httpx.post(URL, json={}, timeout=1).raise_for_status()",
    "requests": "requests.post(URL, json={}, timeout=1).raise_for_status()",
    "urllib": "urllib.request.urlopen(URL, b'{}', timeout=1)",
}
SECRET = "sk-canary-0123456789"


def calling(url, body):
    imports = f"import httpx, openai, requests, urllib.request\nURL = {url!r}\n"
    return {"mine.py": imports + AGENT.format(body.replace("\n", "\n    ") + "\n    return 'right'")}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("reply", [failure(429, SECRET), failure(401, SECRET), failure(503, SECRET), RESET])
def test_an_outage_is_a_provider_error_and_is_retried(tmp_path, server, client, reply):
    server.reply = lambda _: reply
    write(tmp_path, calling(server.arm()["api_base"], CLIENTS[client]))
    assert [trial.termination for trial in sample(tmp_path)[1]] == ["provider_error"]
    server.reply = lambda _: "fine"
    assert answers(tmp_path) == (1, ["right"])
    assert SECRET not in (tmp_path / "run/trials.jsonl").read_text()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_server_that_never_answers_is_a_provider_error(tmp_path, client):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        write(tmp_path, calling(f"http://127.0.0.1:{silent.getsockname()[1]}", CLIENTS[client]))
        assert sample(tmp_path)[1][0].failed


HANDLED = f"try: {CLIENTS['openai']}\nexcept openai.APIError as error: "
TOO_LONG = failure(400, f"This model's maximum context length is 8 tokens. {SECRET}")


@pytest.mark.parametrize(
    ("reply", "body", "error"),
    [
        (failure(429), HANDLED + "raise ValueError('no') from error", "RateLimitError"),
        (failure(500), HANDLED + "raise RuntimeError('no')", "InternalServerError"),
        (failure(429), HANDLED + "raise ExceptionGroup('tasks', [error]) from None", "RateLimitError"),
        (failure(404), CLIENTS["openai"], "NotFoundError"),
        (failure(400, "Your credit balance is too low"), CLIENTS["openai"], "BadRequestError"),
        (TOO_LONG, CLIENTS["openai"], "ContextWindowExceededError"),
        (TOO_LONG, CLIENTS["requests"], "ContextWindowExceededError"),
        (failure(400, "Stopped by our content filter"), CLIENTS["httpx"], "ContentPolicyViolationError"),
        (failure(429), HANDLED + "error.misspelt", None),
        (failure(400, "messages must be a list"), CLIENTS["openai"], None),
        (failure(404), CLIENTS["httpx"], None),
        (Raw({}), "raise ValueError('rate limit, timeout, context length')", None),
        (Raw({}), "open('/no/such/file')", None),
    ],
)
def test_whose_error_it_is(tmp_path, server, reply, body, error):
    server.reply = lambda _: reply
    sample(write(tmp_path, calling(server.arm()["api_base"], body)))
    [trial] = stored_trials(tmp_path / "run")
    last = trial.steps[-1]
    assert (last.error and last.error.partition(":")[0]) == error and bool(last.fault) == (error is None)
    assert SECRET not in repr(trial)
