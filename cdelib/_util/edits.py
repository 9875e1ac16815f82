"""Which of the files that compute results differ from the released ones, whose hashes ship in `code_hashes.json`."""

import hashlib
import json
import time
from pathlib import Path

from cdelib._util.errors import CdelibError

PACKAGE = Path(__file__).parents[1]
RUN_CODE = (
    *("losses.py", "settings.py", "data/", "methods/", "models/", "tasks/", "training/", "world/"),
    *(f"experiments/_{name}.py" for name in ("assembly", "execute", "fit", "plan", "resolve")),
    *(f"analysis/_{name}.py" for name in ("calibration", "metrics", "image_metrics", "probe", "segments")),
)
MEASURE_CODE = (
    *(f"study/_{name}.py" for name in ("measures", "image_measures", "measured_run", "uses", "steps", "word_measures")),
    *(f"analysis/_{name}.py" for name in ("geometry", "properties", "prototypes")),
)


def current_hashes() -> dict[str, str]:
    """Line endings do not count, so a checkout on Windows is not an edit. Nor do Jupyter's hidden copies."""
    found = {}
    for path in (*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.yml")):
        name = path.relative_to(PACKAGE).as_posix()
        if name.startswith(RUN_CODE + MEASURE_CODE) and "/." not in name:
            found[name] = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]
    return dict(sorted(found.items()))


STARTED = time.time()
_IMPORTED = current_hashes()
_RELEASED = json.loads((PACKAGE / "code_hashes.json").read_bytes())
_EDITS = {name: found for name, found in _IMPORTED.items() if _RELEASED.get(name) != found}


def edits_to(*starts: str) -> dict[str, str]:
    """The hash of each edited file whose path in the package begins with one of these. Empty for released code."""
    return {name: found for name, found in _EDITS.items() if name.startswith(starts)}


def refuse_edits_since_import() -> None:
    now = current_hashes()
    if changed := [name for name in _IMPORTED if now.get(name) != _IMPORTED[name]]:
        raise needs_restart(f"cdelib/{changed[0]}")


def needs_restart(file: str) -> CdelibError:
    return CdelibError(f"{file} was edited after Python imported it. Restart the kernel, so that the edit counts.")
