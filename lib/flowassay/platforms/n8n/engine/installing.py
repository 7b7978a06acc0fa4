"""Installing n8n's packages for a user, and starting the worker on them."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from flowassay.platforms.installed import engine_folder
from flowassay.platforms.testing.engine import NoEngine
from flowassay.platforms.testing.installing import current_record, install_whole, read_record
from flowassay.platforms.testing.worker import Crashed, Hung, Worker, shared_libraries

NODE_VERSION = 24
_PINS = Path(__file__).with_name("packages")
_HOW_TO_GET_NODE = (
    f"Get Node {NODE_VERSION} from https://nodejs.org/en/download, with `nvm install {NODE_VERSION}`, or with "
    f"`conda install -c conda-forge nodejs={NODE_VERSION}`. Put it on the PATH, or name it in FLOWASSAY_NODE."
)


def notice() -> str:
    """Give the licence to accept, unless it was accepted when this release was installed."""
    if read_record(engine_folder("n8n")).get("pins") == pins():
        return ""
    release = json.loads((_PINS / "package.json").read_text())["dependencies"]["n8n-core"]
    return (
        f"This downloads the engine and nodes of n8n {release} from npm, into {engine_folder('n8n')} (800 MB).\n"
        "n8n is not open source, and is no part of flowassay. It is under the Sustainable Use License, which allows\n"
        "internal business, personal and non-commercial use: https://github.com/n8n-io/n8n/blob/master/LICENSE.md\n"
        "Its files with .ee in their names are under the n8n Enterprise License. flowassay never loads those."
    )


def pins() -> str:
    """Digest the packages that this release of flowassay runs on."""
    return hashlib.sha256((_PINS / "package-lock.json").read_bytes()).hexdigest()[:20]


def install(progress: Callable[[str], None]) -> None:
    node = _find_node(read_record(engine_folder("n8n")).get("node"))
    _check_isolation(node)

    def build(folder: Path) -> None:
        shutil.copytree(_PINS, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        _download(folder, node, progress)
        progress("Starting the engine, and making an empty database.")
        _save_database(folder, node)

    record = {"pins": pins(), "node": str(node)}
    install_whole("n8n", record, build, lambda folder: _starts(folder, node), progress)


def worker() -> Worker:
    """Give this process's worker. It starts at its first request."""
    return _installed_worker(engine_folder("n8n"))


@cache
def _installed_worker(folder: Path) -> Worker:
    return _worker(folder, _find_node(current_record(folder, pins()).get("node")))


def _worker(folder: Path, node: Path) -> Worker:
    addons = folder.glob("node_modules/isolated-vm/prebuilds/linux-*/*.glibc.node")
    mounts = shared_libraries([node, *addons]) | {
        "/bin/node": node,
        "/engine/node_modules": folder / "node_modules",
        "/engine/worker": Path(__file__).with_name("worker"),
    }
    if (folder / "postgres.tar").exists():
        mounts["/engine/postgres.tar"] = folder / "postgres.tar"
    environment = {"LD_LIBRARY_PATH": "/libraries", "HOME": "/tmp", "TZ": "UTC", "N8N_LOG_LEVEL": "silent"}
    environment["N8N_ENCRYPTION_KEY"] = "test"  # n8n's links and ids follow from it, and would vary.
    # Optimizing Postgres's WebAssembly takes 500 MB for a while, and tests are too short to gain by it.
    flags = ["--no-node-snapshot", "--liftoff-only", "--max-old-space-size=1024", "--max-semi-space-size=8"]
    return Worker(["/bin/node", *flags, "/engine/worker/main.js"], mounts, environment)


def _check_isolation(node: Path) -> None:
    """Refuse before the download, on a machine where the engine could never run."""
    script = (
        "console.log('{\"done\": null}'); process.stdin.on('data', () => console.log('{\"done\": null}'))"
    )
    mounts = shared_libraries([node]) | {"/bin/node": node}
    trial = Worker(["/bin/node", "-e", script], mounts, {"LD_LIBRARY_PATH": "/libraries"})
    trial.request({}, print, 60)
    trial.stop()


def _starts(folder: Path, node: Path) -> bool:
    trial = _worker(folder, node)
    try:
        trial.request({"request": "prepare", "nodes": []}, print, 60)
    except (NoEngine, Crashed, Hung):
        return False
    trial.stop()
    return True


def _save_database(folder: Path, node: Path) -> None:
    trial = _worker(folder, node)
    try:
        archive = trial.request({"request": "saveEmptyDatabase"}, print, 600)
    except (Crashed, Hung) as problem:
        raise NoEngine(f"The engine's database did not start: {problem}. Nothing was installed.") from None
    trial.stop()
    (folder / "postgres.tar").write_bytes(base64.b64decode(archive))


def _download(folder: Path, node: Path, progress: Callable[[str], None]) -> None:
    search = os.pathsep.join([str(node.parent), os.environ.get("PATH", "")])
    if not (npm := shutil.which("npm", path=search)):
        raise NoEngine(f"There is no npm beside {node}. {_HOW_TO_GET_NODE}")
    packages = json.loads((folder / "package-lock.json").read_text())["packages"]
    wanted = [folder / name / "package.json" for name, each in packages.items() if name and "os" not in each]
    options = ["--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund", "--prefer-offline"]
    progress(f"Downloading {len(wanted):,} packages. This takes a minute or two.")
    with tempfile.TemporaryFile("w+") as log:
        environment = os.environ | {"PATH": search}
        running = subprocess.Popen([npm, "ci", *options], cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            began = time.monotonic()
            while _is_running_after(running, 10):
                done, seconds = sum(each.exists() for each in wanted), time.monotonic() - began
                progress(f"  {done:,} of {len(wanted):,} after {seconds:.0f} s")
        finally:
            running.kill()
            running.wait()
        if running.returncode:
            log.seek(0)
            said = "".join([line for line in log if " error " in line][:8])
            raise NoEngine(f"npm could not download the packages, so nothing was installed.\n{said}".strip())


def _is_running_after(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return True
    return False


def _find_node(remembered: str | None) -> Path:
    named = os.environ.get("FLOWASSAY_NODE")
    candidates = [named] if named else [remembered, *(f"{each}/node" for each in os.get_exec_path())]
    found = "There is no Node" + (f" at {named}" if named else " on the PATH")
    for candidate in filter(None, map(shutil.which, filter(None, candidates))):
        # A version manager's `node` may be a script, so Node is asked where it really is.
        asked = [candidate, "-p", "process.versions.node + ' ' + process.execPath"]
        version, _, path = subprocess.run(asked, capture_output=True, text=True).stdout.strip().partition(" ")
        if version.startswith(f"{NODE_VERSION}."):
            return Path(path)
        found = f"{candidate} is Node {version or 'of an unknown version'}"
    raise NoEngine(f"{found}, and the n8n engine needs Node {NODE_VERSION}. {_HOW_TO_GET_NODE}")
