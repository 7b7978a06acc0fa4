"""Installing graphon for a user, and the two workers that run on it: one for workflows, and one for their scripts."""

import hashlib
import json
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from flowassay.platforms.installed import engine_folder
from flowassay.platforms.testing.engine import NoEngine
from flowassay.platforms.testing.installing import Record, current_record, install_whole, read_record
from flowassay.platforms.testing.worker import Copy, Crashed, Hung, Worker, shared_libraries

VERSIONS = ("3.12", "3.13")
_PINS = Path(__file__).with_name("requirements.txt")
_LIBRARIES = "libraries.json"
# A script can import no other package, just as it cannot on a server that has had none added.
_FOR_SCRIPTS = ("jinja2", "markupsafe", "quickjs", "_quickjs*", "time_machine", "_time_machine*", "tzdata")
_DESCRIBE = (
    "import json, os, sys; print(json.dumps({'version': '%d.%d' % sys.version_info[:2], "
    "'python': os.path.realpath(sys._base_executable), 'library': os.path.dirname(os.__file__), "
    "'modules': next(each for each in sys.path if each.endswith('lib-dynload'))}))"
)
_HOW_TO_GET_PYTHON = (
    "Get one from https://www.python.org/downloads or with `conda create --name dify python=3.12`, "
    "and name it with --python."
)


@dataclass
class Workers:
    """The workers of this process, which start at their first request. Only copies of them run anything."""

    engine: Worker
    scripts: Worker
    idle: list[Copy] = field(default_factory=list)

    def check(self) -> None:
        for worker in (self.engine, self.scripts):
            copy = Copy(worker)
            try:
                copy.request({}, print, 60)
            except (Crashed, Hung) as problem:
                raise NoEngine(f"The dify engine did not start: {problem}. Install it again.") from None
            copy.stop()

    def stop(self) -> None:
        self.engine.stop()
        self.scripts.stop()


def pins() -> str:
    """Digest the packages that this release of flowassay runs on."""
    return hashlib.sha256(_PINS.read_bytes()).hexdigest()[:20]


def install(progress: Callable[[str], None], python: Path | None) -> None:
    before = read_record(engine_folder("dify"))
    record = {"pins": pins()} | _find_python(python, before.get("python"), progress)

    def build(folder: Path) -> None:
        progress(
            f"Downloading graphon (Apache-2.0) and its packages for {record['python']}. They take 230 MB."
        )
        options = ["--no-deps", "--only-binary", ":all:", "--compile-bytecode", "--link-mode", "copy"]
        target = ["--python", record["python"], "--target", folder / "packages", "--requirements", _PINS]
        _uv("download the packages", "pip", "install", *options, *target)
        (folder / "empty").mkdir()
        programs = [Path(record["python"]), *Path(record["modules"]).glob("*.so"), *folder.rglob("*.so")]
        needed = shared_libraries(programs).items()
        libraries = {place: str(path) for place, path in needed if not path.is_relative_to(folder)}
        (folder / _LIBRARIES).write_text(json.dumps(libraries))
        _try(folder, record)

    def starts(folder: Path) -> bool:
        try:
            _try(folder, before)
        except NoEngine:
            return False
        return before == record

    install_whole("dify", record, build, starts, progress)


_choosing = threading.Lock()


def workers() -> Workers:
    with _choosing:
        return _installed_workers(engine_folder("dify"))


@cache
def _installed_workers(folder: Path) -> Workers:
    return _workers(folder, current_record(folder, pins()))


def _workers(folder: Path, record: Record) -> Workers:
    packages, library = folder / "packages", Path(record["library"])
    try:
        mounts = {place: Path(path) for place, path in json.loads((folder / _LIBRARIES).read_text()).items()}
        mounts |= {
            "/python/bin/python": Path(record["python"]),
            "/python/library": library,
            "/python/modules": Path(record["modules"]),
            "/engine/worker": Path(__file__).with_name("worker"),
        }
        for path in (packages, *mounts.values()):
            path.stat()
    except OSError as error:
        raise NoEngine(
            f"The dify engine needs {error.filename}. Run `flowassay engine install dify`."
        ) from None
    if (library / "site-packages").is_dir():
        mounts["/python/library/site-packages"] = folder / "empty"
    few = {f"/packages/{path.name}": path for pattern in _FOR_SCRIPTS for path in packages.glob(pattern)}
    environment = {
        "LD_LIBRARY_PATH": "/libraries",
        "LD_ORIGIN_PATH": str(
            Path(record["python"]).parent
        ),  # Some builds name libpython from their own folder.
        "PYTHONHOME": "/python",
        "PYTHONPATH": "/python/library:/python/modules:/packages:/engine",
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "HOME": "/tmp",
        "TZ": "UTC",
    }
    command = ["/python/bin/python", "-S", "-P", "-B", "-m"]
    return Workers(
        Worker([*command, "worker.workflows"], mounts | {"/packages": packages}, environment),
        Worker([*command, "worker.scripts"], mounts | few, environment, scratch=False),
    )


def _try(folder: Path, record: Record) -> None:
    trial = _workers(folder, record)
    try:
        trial.check()
    finally:
        trial.stop()


def _find_python(named: Path | None, remembered: str | None, progress: Callable[[str], None]) -> Record:
    if named:
        if found := _described(named.expanduser()):
            return found
        raise NoEngine(f"{named} is not Python {' or '.join(VERSIONS)}. {_HOW_TO_GET_PYTHON}")
    if found := next(filter(None, map(_described, _candidates(remembered))), None):
        return found
    progress(f"There is no Python {' or '.join(VERSIONS)} here. Getting one with uv.")
    _uv(f"get Python. {_HOW_TO_GET_PYTHON}", "python", "install", "--no-bin", VERSIONS[0])
    fetched = _uv(f"find Python. {_HOW_TO_GET_PYTHON}", "python", "find", "--system", VERSIONS[0])
    return _find_python(Path(fetched.strip()), None, progress)


def _candidates(remembered: str | None) -> Iterator[str | Path]:
    yield from [remembered] if remembered else []
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    folders = [*map(Path, os.get_exec_path()), *sorted(pyenv.glob("versions/*/bin"))]
    yield from (Path(folder, f"python{version}") for version in VERSIONS for folder in folders)


def _described(program: str | Path) -> Record | None:
    """Ask a Python where it really is, as a version manager's may be a script. Give None if it will not do."""
    if not (path := shutil.which(program)):
        return None
    try:
        asked = [path, "-I", "-S", "-c", _DESCRIBE]
        found = json.loads(subprocess.run(asked, capture_output=True, stdin=subprocess.DEVNULL).stdout)
        return found if found["version"] in VERSIONS else None
    except (OSError, ValueError, TypeError):
        return None


def _uv(purpose: str, *arguments: str | Path) -> str:
    # In a project's folder, uv would follow that project's settings.
    done = subprocess.run([find_uv_bin(), "--directory", "/", *arguments], capture_output=True, text=True)
    if done.returncode:
        said = "\n".join(done.stderr.strip().splitlines()[-8:])
        raise NoEngine(f"Nothing was installed, as uv could not {purpose.rstrip('.')}.\n{said}")
    return done.stdout
