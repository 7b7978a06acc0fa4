"""The commands of the agent kind."""

import argparse
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command
from flowassay.errors import InputError


def add_commands(commands: Any) -> None:
    suite = command(commands, "agent-suite", _agent_suite)
    suite.add_argument("--out", required=True, type=Path, help="the .jsonl file to write")
    suite.add_argument("--seed", type=int, default=0, help="the bundled cases have seed 0")
    suite.add_argument("--each", type=int, default=50, help="cases for each of the six scenarios (50)")


def _agent_suite(options: argparse.Namespace) -> None:
    """Write fresh agent cases from the bundled templates."""
    import json

    from flowassay.inputs.files import refuse_existing

    try:
        from flowassay.kinds.agent.suite.generate import generate
    except ModuleNotFoundError as error:
        advice = 'Install the "suite" extra: pip install ".[suite]" in a clone of flowassay.'
        raise InputError(f"Writing agent cases needs {error.name}. {advice}") from None

    refuse_existing(options.out)
    if not 1 <= options.each <= 5000:
        raise InputError("--each takes a number from 1 to 5,000.")
    lines = [json.dumps(case, ensure_ascii=False) + "\n" for case in generate(options.seed, options.each)]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text("".join(lines), encoding="utf-8")
    print(f"Cases written to {options.out}: {len(lines):,}.")
