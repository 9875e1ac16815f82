"""The settings of a run on single images, where they differ from those for pairs."""

from collections.abc import Mapping
from typing import Any

from cdelib.acia.options import EnvironmentOptions
from cdelib.acia.samples import Images
from cdelib.messages import CdelibError
from cdelib.settings import validated
from cdetools.runs.registry import MethodSpec
from cdetools.runs.settings import Settings

_SHARED = {"selection": "last", "weight_decay": 0.0, "min_steps": 0, "tuned_blocks": 0}
_PROFILES: dict[str, dict[str, Any]] = {
    "smoke": {"steps": 4, "batch_size": 16, "train_size": 256},
    "laptop": {"lr": 2e-3},
    "paper": {"steps": 10_000},  # our choice: not a figure from the paper
}
# On a squared error, the gradient of IRM's penalty is as large as the risk's at a weight of 1, and drowns it at 10.
_FOR_CONTINUOUS_LABELS = {"irm": {"penalty_weight": 1.0}}
_STRENGTHS = {"none": 0.0, "imperfect": 0.5, "perfect": 1.0}
_FOR_PAIRS = {
    "protocol": "standard",
    "folds": None,
    "final_fit": False,
    "opposites": None,
    "train_objects": None,
    "split_from": None,
    "crop": False,
    "min_steps": 0,
}


def default_values(asked: Settings, method: MethodSpec, images: Images, given: Mapping[str, Any]) -> dict[str, Any]:
    profile = asked.profile
    values = _SHARED | _PROFILES[profile] | dict(images.defaults) | dict(method.cls.defaults)
    if validated(EnvironmentOptions, {"continuous": (values | dict(given)).get("continuous", False)}).continuous:
        values |= _FOR_CONTINUOUS_LABELS.get(method.name, {})
    if profile == "smoke":  # stays tiny, whatever the data would like
        values |= _PROFILES[profile]
    if given.get("backbone", values.get("backbone")) != "pixels":
        if "backbone" in given and values.get("backbone") == "pixels":
            del values["image_size"]
        if profile == "smoke":
            values |= {"backbone": "random:test_vit", "image_size": 32}
        values["tuned_blocks"] = "all" if profile == "paper" else 0
    if "epochs" in given:
        if "steps" in given:
            raise CdelibError("steps and epochs both set the length of training. Give one of them.")
        values["steps"] = None
    if "strength" in given:
        values["intervention"] = {"0": "none", "1": "perfect"}.get(
            str(given["strength"]).removesuffix(".0"), "imperfect"
        )
    kind = given.get("intervention", values.get("intervention", "perfect"))
    return values | {"strength": _STRENGTHS.get(str(kind), 1.0)}


def refuse_contradictions(settings: Settings, options: Any, method: MethodSpec, images: Images) -> None:
    for name, neutral in _FOR_PAIRS.items():
        if getattr(settings, name) != neutral:
            raise CdelibError(f"{name} is a setting for before and after pairs. Leave it out for single images.")
    if settings.selection == "held-out-objects":
        raise CdelibError("Single images have no objects to hold out. Use --selection last or validation.")
    if options.intervention != "imperfect" and options.strength != _STRENGTHS[options.intervention]:
        raise CdelibError(
            f"intervention={options.intervention} has the strength {_STRENGTHS[options.intervention]:g}. "
            f"For a strength of {options.strength:g}, use intervention=imperfect."
        )
