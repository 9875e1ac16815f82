"""Nested training state in one safetensors file, so that resuming never unpickles anything."""

import json
from pathlib import Path
from typing import Any

import torch

from cdelib._util import CdelibError, say
from cdelib.models import fingerprint, read_tensors, write_tensors

_LAYOUT, _CHECKSUM = "layout", "checksum"


def save_state(path: Path, state: Any) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            name = str(len(tensors))
            tensors[name] = value.detach().cpu()
            return {"tensor": name}
        if isinstance(value, dict):
            return {"items": [[key, pack(member)] for key, member in value.items()]}  # keys may be numbers
        return [pack(member) for member in value] if isinstance(value, list | tuple) else value

    layout = json.dumps(pack(state))
    tensors[_LAYOUT] = _as_tensor(layout)
    write_tensors(path, tensors | {_CHECKSUM: _as_tensor(fingerprint(tensors))})


def load_state(path: Path) -> Any | None:
    """The saved state, or None if there is none that is whole."""
    if not path.exists():
        return None
    try:
        tensors = read_tensors(path)
        whole = torch.equal(tensors.pop(_CHECKSUM), _as_tensor(fingerprint(tensors)))
    except (CdelibError, KeyError):
        whole = False
    if not whole:
        say(f"The checkpoint {path} is damaged, so this part of the run starts again.")
        return None

    def unpack(value: Any) -> Any:
        if isinstance(value, dict):
            return tensors[value["tensor"]] if "tensor" in value else {k: unpack(v) for k, v in value["items"]}
        return [unpack(member) for member in value] if isinstance(value, list) else value

    return unpack(json.loads(tensors[_LAYOUT].numpy().tobytes()))


def _as_tensor(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
