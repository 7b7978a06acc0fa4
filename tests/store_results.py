"""Stores in the notebooks the results that nbval checks. Run it when a figure is meant to change."""

import json
from pathlib import Path

import papermill

for path in sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb")):
    notebook = json.loads(path.read_text())
    checked = {
        cell["id"]: cell
        for cell in notebook["cells"]
        if "nbval-check-output" in cell["metadata"].get("tags", ())
    }
    if checked:
        for cell in papermill.execute_notebook(path, None, cwd=path.parent, progress_bar=False).cells:
            if cell.id in checked:
                text = "".join(output.text for output in cell.outputs).splitlines(keepends=True)
                checked[cell.id]["outputs"] = [{"name": "stdout", "output_type": "stream", "text": text}]
                checked[cell.id]["execution_count"] = 1
        path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n")
