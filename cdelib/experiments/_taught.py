"""The actions that a run was taught after training, stored beside it as prototypes."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cdelib._util import CdelibError, listed, read_json, write_json
from cdelib.data import comparable_label
from cdelib.records import TAUGHT, refuse_other_format, write_checksums

_FORMAT = 1


def refuse_known_names(names: Sequence[str], known: Sequence[str]) -> None:
    """A second spelling of an action would split its answers in two."""
    if repeated := sorted(set(names) & set(known)):
        raise CdelibError(f"The run already knows {listed(repeated)}. Give examples of new actions only.")
    spellings = {_spelling_key(name): name for name in known}
    for name in names:
        if (other := spellings.setdefault(_spelling_key(name), name)) != name:
            where = "which the run already knows" if other in known else "another name among the examples"
            raise CdelibError(f"{name!r} looks like {other!r}, {where}. Give each action one name of its own.")


def _spelling_key(name: str) -> str:
    return re.sub(r"_|(?<=\w)-(?=[^\W\d])", "", comparable_label(name))  # -1 and 1 stay apart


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
