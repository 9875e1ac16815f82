"""Reading a sweep's description from TOML, YAML or JSON."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

import yaml

from cdelib.data.tables.delimited import encoding_of
from cdelib.messages import CdelibError


def read_sweep_file(path: Path) -> dict[str, Any]:
    readers: dict[str, Any] = {
        ".toml": tomllib.loads,
        ".json": json.loads,
        ".yaml": _read_yaml,
        ".yml": _read_yaml,
    }
    if path.suffix.lower() not in readers:
        raise CdelibError(f"{path} is no sweep file: those end in .toml, .yaml or .json. Give data with --data.")
    try:
        text = (content := path.read_bytes()).decode(encoding_of(content))
        values = readers[path.suffix.lower()](text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a"))
    except OSError as error:
        raise CdelibError(f"Cannot read the sweep file {path}: {error.strerror}. Check the path.") from error
    except (ValueError, yaml.YAMLError) as error:
        raise CdelibError(f"The sweep file {path} has a mistake: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise CdelibError(f"The sweep file {path} must map names such as data and methods to their values.")
    return _anchored(values, "", path.parent)


class _Loader(yaml.SafeLoader):
    """YAML would read a Slurm time of 2:00:00 as the number 7200."""

    def construct_yaml_int(self, node: Any) -> Any:
        return node.value if ":" in node.value else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def _read_yaml(text: str) -> Any:
    return yaml.load(text, _Loader)


def _anchored(value: Any, key: str, folder: Path) -> Any:
    """Paths in a sweep file start from its own folder, and may name environment variables."""
    if isinstance(value, dict):
        return {name: _anchored(member, name, folder) for name, member in value.items()}
    if isinstance(value, list):
        return [_anchored(member, key, folder) for member in value]
    if not isinstance(value, str) or key not in (
        "data",
        "root",
        "method",
        "methods",
        "backbone",
        "weights",
        "split_from",
        "actions",
    ):
        return value
    value = os.path.expandvars(value)
    place, colon, name = value.rpartition(":") if key.startswith("method") else (value, "", "")
    path = folder / Path(place.replace("\\", "/")).expanduser()
    return f"{path.absolute()}{colon}{name}" if place and path.exists() and (not colon or path.is_file()) else value
