"""The actions that a run was taught after training, stored beside it as prototypes."""

from pathlib import Path

import numpy as np

from cdelib._util import CdelibError, read_json, write_json
from cdelib.records import TAUGHT, refuse_other_format, write_checksums

_FORMAT = 1


def read_taught(path: Path) -> dict[str, np.ndarray]:
    content = read_json(path)
    refuse_other_format(content, _FORMAT, path, ("prototypes",))
    try:
        return {name: np.array(values, np.float32) for name, values in content["prototypes"].items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise CdelibError(f"{path} is damaged. Restore it from a copy, or teach the first run again.") from error


def write_taught(folder: Path, prototypes: dict[str, np.ndarray]) -> None:
    rounded = {name: values.astype(float).round(6).tolist() for name, values in prototypes.items()}
    write_json(folder / TAUGHT, {"format": _FORMAT, "prototypes": rounded})
    write_checksums(folder)
