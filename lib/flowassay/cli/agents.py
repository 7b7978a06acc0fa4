"""The commands of the agent kind."""

from pathlib import Path

from flowassay.cli.declaring import argument, command
from flowassay.errors import InputError


@command("agent-suite")
@argument("--out", "the .jsonl file to write", required=True, type=Path)
@argument("--seed", "the bundled cases have seed 0", type=int, default=0)
@argument("--each", "cases for each of the six scenarios (50)", type=int, default=50)
@argument("--scanned", "write that many contract cases with scanned PDFs instead", action="store_true")
def _agent_suite(out: Path, seed: int, each: int, scanned: bool) -> None:
    """Write fresh agent cases from the bundled templates."""
    import json

    from flowassay.inputs.files import refuse_existing

    try:
        from flowassay.kinds.agent.suite.generate import generate
        from flowassay.kinds.agent.suite.scans import generate_scanned
    except ModuleNotFoundError as error:
        advice = 'Install the "suite" extra: pip install ".[suite]" in a clone of flowassay.'
        raise InputError(f"Writing agent cases needs {error.name}. {advice}") from None

    refuse_existing(out)
    if not 1 <= each <= 5000:
        raise InputError("--each takes a number from 1 to 5,000.")
    cases = [] if scanned else list(generate(seed, each))
    if scanned:
        refuse_existing(folder := out.with_name(f"{out.stem}-files"))
        folder.mkdir(parents=True)
        for case, scan in generate_scanned(seed, each, folder.name):
            (out.parent / case["file"]).write_bytes(scan)
            cases.append(case)
    lines = [json.dumps(case, ensure_ascii=False) + "\n" for case in cases]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("".join(lines), encoding="utf-8")
    print(f"Cases written to {out}: {len(lines):,}.")
