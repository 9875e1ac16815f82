"""Every setting that all methods share. The defaults here are the `laptop` profile's. No torch is imported."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from cdelib._util import CdelibError

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Side = Annotated[int, Field(ge=8, le=2048)]
Model = TypeVar("Model", bound=BaseModel)


class Options(BaseModel):
    """The base of a method's settings. Declare each as a typed field with a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Settings(Options):
    method: str = "cde"
    """A built-in method, or your own as file.py:Class or module:Class. For single images the default is acia."""
    profile: Literal["smoke", "laptop", "paper"] = "laptop"
    """The recipe that supplies every setting that you do not give."""
    seed: Seed = 0
    """Draws the initial weights and the order of the batches."""

    shift: Literal["auto", "none", "compositional", "systematic", "environment", "table"] = "auto"
    """What the OOD set holds. auto: the table's split column, else systematic or environment, else none."""
    split_seed: Seed = 0
    """Draws the split."""
    selection: Literal["validation", "held-out-objects", "last", "oracle"] = "validation"
    """What chooses the epoch. oracle reads the OOD test set and is labelled wherever it shows."""
    protocol: Literal["standard", "benchmark"] = "standard"
    """benchmark: Causal Triplet's balancing, splits, training size, crop, selection and baseline recipes."""
    train_size: Annotated[int, Field(ge=2)] | None = None
    """Train on at most this many pairs."""
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """Cross-validate over this many folds of groups, then fit on all pairs."""
    final_fit: bool = False
    """After testing, train again on all pairs and keep that model."""
    opposites: tuple[tuple[str, str], ...] | None = None
    """Actions that undo each other, as open:close,lock:unlock. Preset for common names."""

    backbone: str = "facebook/dinov2-small"
    """A timm name, a hub repository, a local model folder, or random:NAME for untrained weights."""
    weights: str | None = None
    """A local safetensors file for the timm architecture that backbone names."""
    image_size: tuple[Side, Side] = (112, 112)
    """112, or height x width as 112x196. Images are stretched to it, and it is rounded up to whole patches."""
    crop: bool = False
    """Show the model only the table's box. On by default where your table has boxes."""
    tuned_blocks: Annotated[int, Field(ge=0)] | Literal["all"] = 1
    """How many of the backbone's last blocks are trained: from 0 to all."""

    epochs: int = Field(10, ge=1)
    """Passes over the training pairs."""
    min_steps: int = Field(200, ge=0)
    """Add epochs until there are this many steps, which small data needs. 0 if you give epochs."""
    batch_size: int = Field(64, ge=2)
    """Pairs in a step."""
    lr: float = Field(1e-3, gt=0)
    """Learning rate of the layers after the backbone."""
    backbone_lr: float = Field(5e-4, ge=0)
    """Learning rate of the tuned blocks. Unless given: half of lr for one block, else a tenth."""
    weight_decay: float = Field(0.05, ge=0)
    """Weight decay."""
    optimizer: Literal["adamw", "adam"] = "adamw"
    """adam is Causal Triplet's, with betas 0.5 and 0.999."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """How the learning rates change."""

    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """auto: the fastest that the hardware has natively. fp16 applies to the frozen blocks only."""
    fast: bool = True
    """Cache the frozen blocks' output and skip unread tokens. false runs the plain network at every step."""
    checkpointing: bool = False
    """Recompute the tuned blocks in the backward pass: slower, but it fits a small GPU."""
    compile: bool | None = None
    """Use torch.compile on the tuned blocks. On by default on CUDA when several blocks are tuned."""
    device: str = "auto"
    """auto, cpu, mps, cuda or cuda:N."""
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """CPU threads. PyTorch's own choice unless given."""
    keep_backbone: bool = True
    """ViewCache the frozen blocks with the run, so that it needs no download."""

    @field_validator("image_size", mode="before")
    @classmethod
    def _two_sides(cls, size: Any) -> Any:
        if isinstance(size, str):
            size = re.split(r"\s*[x×,]\s*", size.strip().lower())
        sides = list(size) if isinstance(size, list | tuple) else [size]
        return sides * 2 if len(sides) == 1 else sides

    @field_validator("opposites", mode="before")
    @classmethod
    def _pairs_of_names(cls, given: Any) -> Any:
        if isinstance(given, str):
            return [[name.strip() for name in pair.split(":")] for pair in given.split(",") if pair.strip()]
        return list(given.items()) if isinstance(given, Mapping) else given

    @field_validator("tuned_blocks", mode="before")
    @classmethod
    def _none_is_zero(cls, given: Any) -> Any:
        return 0 if given == "none" else given

    @field_validator("backbone", "weights", "device", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, PurePath) or type(given).__name__ == "device" else given


# These say where and how a run is computed or stored, not what it computes.
OUTSIDE_IDENTITY = frozenset({"weights", "device", "workers", "checkpointing", "compile", "keep_backbone"})


def validated(model: type[Model], values: Mapping[str, Any], noun: str = "setting") -> Model:
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        reasons: dict[str, list[str]] = {}
        for problem in error.errors():
            reason = problem["msg"].removeprefix("Input should be ").removeprefix("Value error, ")
            reasons.setdefault(str(problem["loc"][0]) if problem["loc"] else "", []).append(reason)
        sentences = [
            f"The {noun} {name} cannot be {values.get(name)!r}. Expected: {', or '.join(dict.fromkeys(found))}."
            if name
            else f"{' '.join(found)}."
            for name, found in reasons.items()
        ]
        raise CdelibError(" ".join(sentences)) from None


def shown_as(value: Any) -> str:
    """A setting's value, short enough for a label."""
    if isinstance(value, list) and len(value) == 2 and all(isinstance(side, int) for side in value):
        return "x".join(map(str, dict.fromkeys(value)))
    if isinstance(value, str) and PurePath(value).is_absolute():
        return PurePath(value).name
    return f"{value:g}" if isinstance(value, float) else str(value)
