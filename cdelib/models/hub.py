"""Finding weight files, on disk first and on the Hugging Face hub otherwise."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file
from torch import Tensor

from cdelib.messages import CdelibError, say

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class MissingWeightsError(CdelibError):
    """Pretrained weights are neither on this machine nor downloadable."""


def missing_weights(repository: str) -> MissingWeightsError:
    return MissingWeightsError(
        f"The weights of {repository} are not on this machine and could not be downloaded. "
        f"Check the name and the network, or run `cdelib fetch {repository}` on a "
        "machine with network and share its HF_HOME folder."
    )


def model_file(source: str, name: str) -> Path:
    """The file `name` of a local model folder or of a hub repository."""
    if Path(source).is_dir():
        if not (Path(source) / name).is_file():
            raise CdelibError(
                f"The backbone folder {source} has no {name}. It needs config.json and model.safetensors."
            )
        return Path(source) / name

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # Asking the disk first keeps a node without network from waiting for a time-out.
        if isinstance(cached := try_to_load_from_cache(source, name), str):
            return Path(cached)
        say(f"Downloading {name} of {source}.")
        return Path(hf_hub_download(source, name))
    except Exception as error:  # the hub's HTTP errors have no common base class across versions
        raise missing_weights(source) from error


def has_weights(source: str) -> bool:
    """On this machine, so that the hub need not be asked."""
    from huggingface_hub import try_to_load_from_cache

    return Path(source).is_dir() or any(isinstance(try_to_load_from_cache(source, name), str) for name in _WEIGHTS)


def say_download_size(source: str) -> None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    for name in _WEIGHTS:
        with suppress(Exception):  # the download itself reports a failure
            megabytes = (get_hf_file_metadata(hf_hub_url(source, name)).size or 0) / 1e6
            return say(f"Downloading {source}: {megabytes:,.0f} MB, once.")
    return None


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        with path.open("rb") as file:
            start = file.read(64)
        # Copied, because tensors mapped from a file change when it does. safetensors opens only UTF-8 paths.
        if str(path).isascii():
            return {name: tensor.clone() for name, tensor in load_file(path).items()}
        return load(path.read_bytes())
    except OSError as error:
        raise CdelibError(f"Cannot read the weights {path}: {error.strerror or error}. Check the path.") from error
    except (SafetensorError, ValueError) as error:
        raise CdelibError(f"{path} {_diagnose(start)}") from error


def _diagnose(start: bytes) -> str:
    if start.startswith(_PICKLE_STARTS):
        return (
            "is a pickled checkpoint, which can run code, so cdelib does not open it. If you trust it, convert it: "
            "safetensors.torch.save_file(torch.load(FILE, weights_only=True), 'model.safetensors')."
        )
    if start.lstrip().startswith((b"<", b"version https://git-lfs")):
        return "is a web page or a Git LFS pointer, not weights: the download failed. Download it again."
    return "is not a whole safetensors file: its copy or download may have stopped half-way. Get it again."


def fingerprint(tensors: Mapping[str, Tensor]) -> str:
    hasher = hashlib.sha256()
    for name in sorted(tensors):
        hasher.update(name.encode())
        hasher.update(tensors[name].detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()[:32]
