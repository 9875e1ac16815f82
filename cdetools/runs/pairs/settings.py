"""The settings of a run on pairs: the profile's, then the data's needs, the protocol's and the method's."""

from collections.abc import Mapping
from typing import Any

from cdelib.data.pairs import Pairs
from cdelib.data.public.named import phrases_for
from cdelib.messages import CdelibError
from cdelib.settings import ONLY_IMAGES_HAVE_ENVIRONMENTS, benchmark_split_defaults
from cdetools.runs.registry import MethodSpec
from cdetools.runs.settings import PROFILES, Settings

_PAPER_ON_EPIC = {"epochs": 100, "embedding_dim": 512}
_BENCHMARK_BASELINE = {
    "optimizer": "adam",
    "schedule": "constant",
    "weight_decay": 0.0,
    "lr": 2e-4,
    "batch_size": 128,
    "min_steps": 0,
}


def default_values(asked: Settings, method: MethodSpec, pairs: Pairs, given: Mapping[str, Any]) -> dict[str, Any]:
    cls, epic = method.cls, pairs.kind == "epic"
    values = PROFILES[asked.profile] | {"crop": pairs.crop}
    if asked.profile == "laptop" and pairs.whole_scene:
        values["image_size"] = 168
    if asked.profile != "paper" and cls.features == "patches":
        values["tuned_blocks"] = 0  # a tuned block would have to compute every patch at every step
    if asked.profile == "paper" and epic:
        values |= _PAPER_ON_EPIC
    if asked.protocol == "benchmark":
        values |= benchmark_split_defaults(epic=epic)
        if cls.benchmark_recipe is not None:
            values |= _BENCHMARK_BASELINE | {"epochs": 200 if epic else 50} | dict(cls.benchmark_recipe)
            if epic:
                values["tuned_blocks"] = 0
    values |= cls.defaults
    if asked.profile == "smoke":  # stays tiny, whatever the method or the protocol would like
        backbone = cls.smoke_backbone or (cls.backbone_family and f"random:{cls.backbone_family}")
        values |= PROFILES["smoke"] | ({"backbone": backbone} if backbone else {})
    if "actions" in cls.Options.model_fields and cls.crops_to_change and (phrases := phrases_for(pairs.name)):
        values["actions"] = phrases
    return values


def refuse_contradictions(settings: Settings, options: Any, method: MethodSpec, pairs: Pairs) -> None:
    if settings.shift == "environment":
        raise CdelibError(ONLY_IMAGES_HAVE_ENVIRONMENTS)
    if settings.crop and pairs.boxes is None:
        raise CdelibError("crop needs boxes. Add the columns xmin, ymin, xmax and ymax to the table.")
    if "objects" in method.cls.needs and len(set(pairs.labels("object") or ()) - {""}) < 2:
        raise CdelibError(f"The method {method.name} needs an object column with at least two objects.")
    if settings.folds:
        needed = {
            "shift": ("auto", "none"),
            "selection": ("last",),
            "protocol": ("standard",),
            "final_fit": (True,),
        }
        for name, allowed in needed.items():
            if getattr(settings, name) not in allowed:
                raise CdelibError(
                    f"folds tests every pair once, at the last epoch, and then fits on all; it cannot go with "
                    f"{name}={getattr(settings, name)}. To repeat a shift over several splits, use `cdelib sweep`."
                )
