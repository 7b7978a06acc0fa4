"""Finding the stage notebooks, and running them with papermill."""

import json
import logging
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowassay.errors import InputError
from flowassay.report.bundled import bundled
from flowassay.work.parallel import when_orphaned

CELL_SECONDS = 1800
START_SECONDS = 120
FIRST, LAST = "00_start_here.ipynb", "08_summary.ipynb"
# A bar of progress would only fill the executed notebooks. With one allocator, NumPy reuses what Arrow has freed.
_SETTINGS = {"TQDM_DISABLE": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}

Execute = Callable[[Path, Path, dict[str, str], Path], Any]


def find_stages(folder: Path | None = None) -> list[Path]:
    """List the bundled stages, with those of `folder` added or in place of the ones of the same name.

    The summary is last.

    The default is ./notebooks if that is a workspace's. Any other folder of that name may hold anything.
    """
    if folder and not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder of notebooks.")
    if not folder and all(Path("notebooks", name).is_file() for name in (FIRST, LAST)):
        folder = Path("notebooks")
    homes = [bundled("notebooks"), *filter(None, [folder])]
    found = {path.name: path for home in homes for path in home.glob("[0-9][0-9]_*.ipynb")}
    return [found[name] for name in sorted(found, key=lambda name: (name == LAST, name)) if name != FIRST]


def parameters_of(notebook: Path) -> list[str]:
    """List the names that a notebook's cell of parameters sets."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        tagged = [
            "".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", ())
        ]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{notebook}: this is not a notebook.") from None
    if not tagged:
        # papermill would only warn, and the notebook would report on some other run.
        raise InputError(
            f'{notebook}: a stage needs a cell with the tag "parameters" that sets RUN and METRIC.'
        )
    return re.findall(r"(?m)^(\w+)\s*[:=]", "\n".join(tagged))


def is_outdated(notebook: Path) -> bool:
    """Tell whether a notebook stands in for one of our stages, yet has no OUT to leave its tables in."""
    stands_in = notebook.name != FIRST and bundled(f"notebooks/{notebook.name}").exists()
    return stands_in and "OUT" not in parameters_of(notebook)


@contextmanager
def kernel() -> Iterator[Execute]:
    """Give a function that runs a notebook in a folder.

    All share one kernel, emptied between them, so imports are paid once.
    """
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_core.utils import run_sync

    clients = []

    class Manager(AsyncKernelManager):
        """papermill leaves the clients of a kernel that it does not own open."""

        def client(self, **options: Any) -> Any:
            clients.append(super().client(**options))
            return clients[-1]

    with tempfile.TemporaryDirectory() as private:
        # Sockets in a private folder, which other users cannot listen to, and this very Python as the kernel.
        manager = Manager(
            transport="ipc",
            ip=f"{private}/kernel",
            connection_file=f"{private}/kernel.json",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        )
        quiet = ["--IPKernelApp.log_level=CRITICAL", "--HistoryManager.enabled=False"]
        # The kernel imports while this process does.
        # What that leaves stays for good, so the garbage collector need not look through it again and again.
        warm = "import gc, seaborn, flowassay.api; gc.freeze()"
        watch = (
            f"import flowassay.report.stages; flowassay.report.stages.end_with({os.getpid()}, {private!r})"
        )
        arguments = [*quiet, f"--IPKernelApp.exec_lines={watch}; {warm}"]

        def execute(notebook: Path, copy: Path, parameters: dict[str, str], folder: Path) -> Any:
            import papermill

            parameters_of(notebook)
            logging.getLogger("papermill").setLevel(logging.ERROR)
            client = manager.client()
            client.start_channels()
            run_sync(client.wait_for_ready)(START_SECONDS)
            fresh = f"get_ipython().reset(); __import__('os').chdir({str(folder)!r})"
            run_sync(client.execute_interactive)(fresh, silent=True, timeout=START_SECONDS)
            try:
                return papermill.execute_notebook(
                    str(notebook),
                    str(copy),
                    parameters,
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    execution_timeout=CELL_SECONDS,
                    km=manager,
                )
            except papermill.PapermillExecutionError as error:
                if error.ename == "InputError":
                    raise InputError(error.evalue) from None
                problem = f"{notebook}, cell {error.cell_index}: {error.ename}: {error.evalue}"
                if error.ename in ("ImportError", "ModuleNotFoundError") and "flowassay" in error.evalue:
                    problem += ". A notebook can import what docs/notebooks.md lists."
                raise InputError(problem) from None
            except (TimeoutError, RuntimeError) as error:
                raise InputError(f"{notebook}: {str(error).splitlines()[0]}") from None
            finally:
                while clients:
                    clients.pop().stop_channels()

        try:
            run_sync(manager.start_kernel)(
                extra_arguments=arguments, independent=True, env=_SETTINGS | os.environ
            )
            yield execute
        finally:
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)(now=True)


def end_with(parent: int, sockets: str) -> None:
    """End this kernel, and what its cells have started, once the report's process has gone.

    ipykernel's own watch starts too late to notice a parent that was killed while the kernel was starting.
    """

    def end() -> None:
        shutil.rmtree(sockets, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)

    when_orphaned(parent, end)
