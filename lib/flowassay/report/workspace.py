"""`flowassay init`: a folder with the notebooks and a working study of one kind."""

import json
import shutil
from pathlib import Path

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.files import in_the_way
from flowassay.report.bundled import bundled
from flowassay.report.stages import FIRST

RUN = "data/runs/first"
EXAMPLE = "data/recorded/workflow"


def kinds() -> list[str]:
    return sorted(path.name for path in bundled("data/starters").iterdir() if path.is_dir())


def create(folder: Path, kind: str) -> None:
    """Nothing is written if a file is in the way. Any other file of the folder stays."""
    if kind not in kinds():
        raise InputError(f"There is no kind {quote(kind)}. {suggest(kind, kinds())}")
    starters = bundled("data/starters")
    sources = {path.name: path for path in [*(starters / kind).iterdir(), starters / "README.md"]}
    for name, source in json.loads((starters / "shared.json").read_text(encoding="utf-8"))[kind].items():
        sources[name] = bundled(source)
    sources |= {f"notebooks/{path.name}": path for path in bundled("notebooks").glob("*.ipynb")}
    sources |= {f"{EXAMPLE}/{path.name}": path for path in bundled(EXAMPLE).glob("[!.]*.*")}
    sources = {name: path for name, path in sources.items() if path.is_file()}
    for name in sorted(sources.keys() - {"README.md"}):
        if taken := in_the_way(folder / name):
            raise InputError(f"{taken}: the file exists. Choose a new folder.")
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".ipynb" and source.name != FIRST:
            _copy_stage(source, folder / name)
        elif not in_the_way(folder / name):
            shutil.copyfile(source, folder / name)
    if not in_the_way(folder / ".gitignore"):
        (folder / ".gitignore").write_text(
            "data/runs/\nreports/\nderived/\n.flowassay/\n.ipynb_checkpoints/\n.env\n"
        )


def _copy_stage(source: Path, target: Path) -> None:
    """The copy opens the workspace's own run."""
    notebook = json.loads(source.read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        if "parameters" in cell["metadata"].get("tags", ()):
            own = f'RUN = "../{RUN}"  # a run folder\n'
            cell["source"] = [own if line.startswith("RUN = ") else line for line in cell["source"]]
    target.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
