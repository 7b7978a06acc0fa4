"""Compare language models on structured work: sample, score, test and write up."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported when first used, so that a command pays only for what it needs.
_HOMES = {
    "load": "api",
    "import_results": "api",
    "check_file": "platforms.linter",
    "run_tests": "platforms.unit.running",
    "list_tests": "platforms.unit.running",
    "Inconclusive": "platforms.unit.running",
    "load_study": "kinds.table",
    "sample": "present.sampling",
    "run_skill": "skills.job",
    "run_skill_sync": "skills.job",
    "Tables": "report.tables",
    "logged_calls": "runs.details",
    "Score": "runs.scoring",
    "InputError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowassay' has no attribute {name!r}")
    return getattr(import_module(f"flowassay.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
