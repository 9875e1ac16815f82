"""Every setting that all methods share. The defaults here are the `laptop` profile's. No torch is imported."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from cdelib._util import CdelibError

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Side = Annotated[int, Field(ge=8, le=2048)]
Model = TypeVar("Model", bound=BaseModel)
ONLY_IMAGES_HAVE_ENVIRONMENTS = "shift=environment is for single images. To hold out objects, use shift=systematic."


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
    hold_out: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The objects or environments of the OOD set, by name. In a sweep, each name is held out in turn."""
    split_from: str | None = None
    """An earlier run's folder. Its pairs stay in their parts, so that scores compare after rows were added."""
    selection: Literal["validation", "held-out-objects", "last", "oracle"] = "validation"
    """What chooses the epoch. oracle reads the OOD test set and is labelled wherever it shows."""
    protocol: Literal["standard", "benchmark"] = "standard"
    """benchmark: Causal Triplet's balancing, splits, training size, crop, selection and baseline recipes."""
    train_size: Annotated[int, Field(ge=2)] | None = None
    """Train on at most this many pairs."""
    train_objects: Annotated[int, Field(ge=1)] | None = None
    """Train on at most this many objects. The test sets stay as they are."""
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
    """CPU threads. Unless given, PyTorch's own choice, up to the cores that this process may use."""
    keep_backbone: bool = True
    """Store the frozen blocks with the run, so that it needs no download."""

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

    @field_validator("hold_out", mode="before")
    @classmethod
    def _one_name_or_many(cls, given: Any) -> Any:
        names = given if isinstance(given, list | tuple | set) else [given]
        return None if given is None else sorted({unicodedata.normalize("NFC", str(name).strip()) for name in names})

    @model_validator(mode="after")
    def _hold_out_fits_the_split(self) -> Self:
        drawn = self.shift in ("auto", "systematic", "environment") and self.protocol == "standard" and not self.folds
        if self.hold_out and not drawn:
            raise ValueError("hold_out names the OOD set itself, so leave out shift, protocol and folds")
        if self.split_from and (self.hold_out or self.folds or self.protocol != "standard"):
            raise ValueError("split_from repeats a run's split, so leave out hold_out, protocol and folds")
        return self

    @field_validator("tuned_blocks", mode="before")
    @classmethod
    def _none_is_zero(cls, given: Any) -> Any:
        return 0 if given == "none" else given

    @field_validator("backbone", "weights", "device", "split_from", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        given = getattr(given, "path", given)  # of a run
        return str(given) if isinstance(given, PurePath) or type(given).__name__ == "device" else given


# An option here applies to the methods that have it.
PROFILES: dict[str, dict[str, Any]] = {
    "smoke": {
        "backbone": "random:test_vit",
        "image_size": 32,
        "epochs": 2,
        "min_steps": 0,
        "batch_size": 16,
        "train_size": 256,
        "embedding_dim": 32,
        "hidden_dim": 64,
        "slots": 4,
        "slot_iterations": 2,
        "pretrain_steps": 5,
    },
    "laptop": {},
    "paper": {  # Table 8, with the reductions that Eq. 4 and Eq. 5 print
        "backbone": "vit_small_patch16_224.dino",
        "image_size": 224,
        "tuned_blocks": "all",
        "epochs": 50,
        "min_steps": 0,
        "batch_size": 128,
        "lr": 1e-4,
        "weight_decay": 0.05,
        "alpha_contrast": 2.0,
        "alpha_sparsity": 1.0,
        "temperature": 0.07,
        "top_k": 4,
        "embedding_dim": 256,
        "contrast_reduction": "sum",
        "sparsity_reduction": "sum",
        "pretrain_steps": 50_000,  # our choice: the paper gives none
    },
}
# These say where and how a run is computed or stored, not what it computes.
# The weights and the split count by their content.
OUTSIDE_IDENTITY = frozenset(
    {"weights", "split_from", "device", "workers", "checkpointing", "compile", "keep_backbone"}
)
SPLIT_SETTINGS = frozenset(
    {
        "shift",
        "split_seed",
        "hold_out",
        "split_from",
        "selection",
        "protocol",
        "train_size",
        "train_objects",
        "opposites",
    }
)


def benchmark_split_defaults(*, epic: bool) -> dict[str, Any]:
    return {"selection": "oracle", "train_size": 1000 if epic else 5000}


def split_settings(given: Mapping[str, Any], *, epic: bool) -> Settings:
    """The settings of a split that is drawn without a run."""
    if others := given.keys() - SPLIT_SETTINGS:
        raise CdelibError(f"split has no setting {min(others)!r}. See help(cdelib.data.split) for those that it takes.")
    if given["shift"] == "environment":
        raise CdelibError(ONLY_IMAGES_HAVE_ENVIRONMENTS)
    defaults = benchmark_split_defaults(epic=epic) if given.get("protocol") == "benchmark" else {}
    return validated(Settings, defaults | dict(given))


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
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return "+".join(value)
    if isinstance(value, str) and PurePath(value).is_absolute():
        return PurePath(value).name
    return f"{value:g}" if isinstance(value, float) else str(value)
