"""A workspace: a folder with the notebooks and a working study of one kind."""

import hashlib
import json
import re
import shutil
from pathlib import Path

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.files import in_the_way
from flowassay.report.bundled import bundled
from flowassay.report.stages import FIRST, is_outdated
from flowassay.storage.blobs import BLOBS
from flowassay.storage.store import write_atomically

RUN = "data/runs/first"
EXAMPLE = "data/recorded/workflow"
KEPT = "before-upgrade"
# The digests of the notebooks of flowassay 0.1, as they came.
_UNEDITED = "2631ccf0 cc28979d a2c4b074 24381910 01e7d696 d502a966 6fd41012 da66f5d0 5f3cfc75 7b3ab461"


def kinds() -> list[str]:
    """List the kinds that have a starter."""
    return sorted(path.name for path in bundled("data/starters").iterdir() if path.is_dir())


def create(folder: Path, kind: str) -> None:
    """Make a workspace. Nothing is written if a file is in the way, and any other file of the folder stays."""
    refuse_unknown(kind, kinds(), f"There is no kind {quote(kind)}.")
    starters = bundled("data/starters")
    sources = {path.name: path for path in [*(starters / kind).iterdir(), starters / "README.md"]}
    for name, source in (
        json.loads((starters / "shared.json").read_text(encoding="utf-8")).get(kind, {}).items()
    ):
        sources[name] = bundled(source)
    sources |= {f"notebooks/{path.name}": path for path in bundled("notebooks").glob("*.ipynb")}
    sources |= _example()
    sources = {name: path for name, path in sources.items() if path.is_file()}
    for name in sorted(sources.keys() - {"README.md"}):
        if taken := in_the_way(folder / name):
            raise InputError(f"{taken}: the file exists. Choose a new folder.")
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".ipynb":
            _copy_stage(source, folder / name)
        elif not in_the_way(folder / name):
            shutil.copyfile(source, folder / name)
    if not in_the_way(folder / ".gitignore"):
        (folder / ".gitignore").write_text(
            "data/runs/\nreports/\nderived/\n.flowassay/\n.ipynb_checkpoints/\n.env\n"
        )


def _example() -> dict[str, Path]:
    """The files of the run that the tour opens, by their names in a workspace."""
    home = bundled(EXAMPLE)
    files = [*home.glob("[!.]*.*"), *home.glob(f"{BLOBS}/*")]
    return {f"{EXAMPLE}/{path.relative_to(home).as_posix()}": path for path in files}


def upgrade(folder: Path) -> list[str]:
    """Put today's notebooks in a workspace, or in its folder of notebooks, and say what was done.

    Outdated notebooks that were edited move to a subfolder. Current ones, and the user's own chapters, stay.
    """
    folder = folder / "notebooks" if (folder / "notebooks").is_dir() else folder
    ours = {path.name: path for path in sorted(bundled("notebooks").glob("*.ipynb"))}
    present = [folder / name for name in ours if (folder / name).is_file()]
    if not present:
        raise InputError(f"{folder}: there are none of flowassay's notebooks here.")
    outdated = [path for path in present if is_outdated(path) or _digest(path) in _UNEDITED.split()]
    edited = [path for path in outdated if _digest(path) not in _UNEDITED.split()]
    for path in edited:
        if taken := in_the_way(folder / KEPT / path.name):
            raise InputError(f"{taken}: the file exists. Move it first.")
    for path in edited:
        (folder / KEPT).mkdir(exist_ok=True)
        path.rename(folder / KEPT / path.name)
    # A folder that holds only some stages, to run in place of ours, gains no others.
    is_workspace = folder / FIRST in present
    new = [
        name for name in ours if folder / name in outdated or (is_workspace and not (folder / name).exists())
    ]
    for name in new:
        _copy_stage(ours[name], folder / name)
    said = [
        f"Put {len(new)} new notebooks in {folder}." if new else f"The notebooks in {folder} are up to date."
    ]
    said += [
        f"Your {path.name} has `{line}`, which is gone. Rewrite it with what docs/notebooks.md lists, or move it away."
        for path in sorted(folder.glob("[0-9][0-9]_*.ipynb"))
        for line in _broken_imports(path)[:1]
    ]
    return said + [
        f"Your edited {path.name} is now in {folder / KEPT}. Carry its changes over." for path in edited
    ]


def _broken_imports(notebook: Path) -> list[str]:
    broken = []
    for line in re.findall(r"from flowassay[\w.]* import [\w, ]+", notebook.read_text(encoding="utf-8")):
        try:
            exec(line, {})
        except (ImportError, SyntaxError):
            broken.append(line)
    return broken


def _digest(notebook: Path) -> str:
    """Digest what a notebook says, apart from its outputs and the run that it opens."""
    cells = json.loads(notebook.read_bytes())["cells"]
    lines = (line for cell in cells for line in "".join(cell["source"]).splitlines())
    return hashlib.sha256(
        "\n".join(line for line in lines if not line.startswith("RUN = ")).encode()
    ).hexdigest()[:8]


def _copy_stage(source: Path, target: Path) -> None:
    """Copy a notebook without its stored results. Except in the tour, the copy opens the workspace's own run."""
    notebook = json.loads(source.read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        if cell.get("outputs"):
            cell["outputs"] = []
        if "parameters" in cell["metadata"].get("tags", ()) and source.name != FIRST:
            own = f'RUN = "../{RUN}"  # a run folder\n'
            cell["source"] = [own if line.startswith("RUN = ") else line for line in cell["source"]]
    write_atomically(target, (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode())
