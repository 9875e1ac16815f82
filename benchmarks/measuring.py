"""Generated data, and timing cdelib in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

# Everything that `cdelib train` does but the two pictures, which would need matplotlib.
_ONE_RUN = "import cdelib, json, sys; assert not cdelib.sweep(**json.loads(sys.argv[1])).left"


def generated_pairs(folder: Path, count: int, size: int) -> Path:
    """Smooth random JPEGs. The action brightens or darkens one colour of a square."""
    rng, lines = np.random.default_rng(0), ["before,after,action"]
    folder.mkdir(parents=True)
    for number in range(count):
        before = rng.integers(64, 192, (8, 8, 3))
        after, action, (row, column) = before.copy(), number % 6, rng.integers(5, size=2)
        after[row : row + 4, column : column + 4, action // 2] += 63 if action % 2 else -63
        for name, pixels in (("a", before), ("b", after)):
            image = Image.fromarray(pixels.astype(np.uint8)).resize((size, size), Image.Resampling.BILINEAR)
            image.save(folder / f"{number}{name}.jpg", quality=90)
        lines.append(f"{number}a.jpg,{number}b.jpg,action{action}")
    (folder / "pairs.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder


def timed(arguments: list[str], cache: Path) -> dict[str, Any]:
    """A Python process's seconds, start-up included, and on Linux the peak of the memory that maps no file."""
    environment = os.environ | {"CDELIB_CACHE": str(cache), "CDELIB_QUIET": "1"}
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _own_kilobytes(process.pid))
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"The benchmark failed: python {' '.join(arguments)}")
    return {"seconds": round(time.perf_counter() - started, 2), "own_gb": round(peak / 1e6, 2) or None}


def timed_run(data: Path, cache: Path, **settings: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        measured = timed(["-c", _ONE_RUN, json.dumps({"data": str(data), "out": out} | settings)], cache)
        (metrics,) = Path(out).glob("runs/*/metrics.json")
        return measured | {"accuracy": json.loads(metrics.read_bytes())["iid"]["accuracy"]}


def _own_kilobytes(process: int) -> int:
    try:
        status = Path(f"/proc/{process}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0])
    except (OSError, IndexError):
        return 0
