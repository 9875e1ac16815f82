"""Reading a sweep's description from TOML, YAML or JSON."""

import json
import os
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cdelib.messages import CdelibError
from cdetools.shared.yaml import parse_yaml, typed_text

PLURALS = {"method": "methods", "seed": "seeds", "split_seed": "split_seeds"}
_PATHS = ("data", "root", "method", "methods", "backbone", "weights", "split_from", "actions")


def read_sweep_file(path: Path) -> dict[str, Any]:
    readers: dict[str, Callable[[str], object]] = {
        ".toml": tomllib.loads,
        ".json": lambda text: json.loads(text, object_pairs_hook=_unique),
        **dict.fromkeys((".yaml", ".yml"), lambda text: parse_yaml(text, path)),
    }
    if path.suffix.lower() not in readers:
        raise CdelibError(f"{path} is no sweep file: those end in .toml, .yaml or .json. Give data with --data.")
    try:
        values = readers[path.suffix.lower()](typed_text(path))
        if not isinstance(values, dict):
            raise CdelibError(f"The sweep file {path} must map names such as data and methods to their values.")
        _unique(named_values(values))  # a setting can also be given twice by two spellings, or in two places
    except CdelibError:
        raise
    except ValueError as error:
        raise CdelibError(f"The sweep file {path} has a mistake: {' '.join(str(error).split())}") from error
    return _anchored(values, "", path.parent)


def named_values(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """What is given at the top and under `settings`, by one spelling of each name."""
    if not isinstance(settings := values.get("settings", {}), Mapping):
        raise CdelibError("settings must map names to values, such as {epochs = 5}.")
    given = [(str(name).replace("-", "_"), value) for name, value in (*values.items(), *settings.items())]
    return [(PLURALS.get(name, name), value) for name, value in given if name != "settings" and value is not None]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is given twice. Remove one.")
    return dict(pairs)


def _anchored(value: Any, key: str, folder: Path) -> Any:
    """Paths in a sweep file start from its own folder, and may name environment variables."""
    if isinstance(value, dict):
        return {name: _anchored(member, name, folder) for name, member in value.items()}
    if isinstance(value, list):
        return [_anchored(member, key, folder) for member in value]
    if not isinstance(value, str) or key not in _PATHS:
        return value
    value = os.path.expandvars(value)
    place, colon, name = value.rpartition(":") if key.startswith("method") else (value, "", "")
    path = folder / Path(place.replace("\\", "/")).expanduser()
    return f"{path.absolute()}{colon}{name}" if place and path.exists() and (not colon or path.is_file()) else value
