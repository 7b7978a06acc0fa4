"""Runs every benchmark, or those named: make bench ONLY="sampling inference"."""

import pkgutil
import subprocess
import sys
from pathlib import Path

names = sys.argv[1:] or [
    each.name for each in pkgutil.iter_modules([Path(__file__).parent]) if each.name[0] != "_"
]
failed = False
for name in names:
    print(f"\n== {name}", flush=True)
    failed |= (
        subprocess.run([sys.executable, "-c", f"import bench.{name}; bench.{name}.main()"]).returncode != 0
    )
sys.exit(failed)
