"""Resolving settings: the profile, then the data's needs, the method's, the protocol's and last the user's."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cdelib._util import CdelibError, did_you_mean
from cdelib.data import Images
from cdelib.experiments import _image_recipe as for_images
from cdelib.methods import BUILT_IN, EVERY_METHOD, FOR_ENVIRONMENTS
from cdelib.settings import Options, Settings, validated

if TYPE_CHECKING:
    from cdelib.data import Pairs
    from cdelib.methods import MethodSpec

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
_PAPER_ON_EPIC = {"epochs": 100, "embedding_dim": 512}
_BENCHMARK_BASELINE = {
    "optimizer": "adam",
    "schedule": "constant",
    "weight_decay": 0.0,
    "lr": 2e-4,
    "batch_size": 128,
    "min_steps": 0,
}


def resolve(given: Mapping[str, Any], method: "MethodSpec", pairs: "Pairs | Images") -> tuple[Settings, Options]:
    options = method.cls.Options
    _refuse_other_kind(method, pairs)
    given = {name: value for name, value in given.items() if value is not None or name == "train_size"}
    refuse_unknown([*given, *method.cls.defaults], method)
    asked = validated(Settings, _own(Settings, given) | {"method": method.name})

    if isinstance(pairs, Images):
        values = for_images.recipe(asked.profile, pairs, method.cls.defaults, given)
    else:
        values = _recipe(asked, method, pairs)
    if "epochs" in given:
        values["min_steps"] = 0
    if asked.folds:
        values |= {"selection": "last", "final_fit": True}
    values |= given | {"method": method.name}
    settings = validated(Settings, _own(Settings, values))
    if "backbone_lr" not in values:
        share = _backbone_share(settings, method)
        settings = settings.model_copy(update={"backbone_lr": float(f"{settings.lr * share:.6g}")})
    chosen = validated(options, _own(options, values))
    if isinstance(pairs, Images):
        for_images.refuse_contradictions(settings, chosen)
    else:
        _refuse_contradictions(settings, method, pairs)
    return settings, chosen


def default_method(data: "Pairs | Images") -> str:
    return "acia" if isinstance(data, Images) else "cde"


def _refuse_other_kind(method: "MethodSpec", data: "Pairs | Images") -> None:
    kinds = {"pairs": "before and after pairs", "images": "single images with a label and an environment"}
    held = "images" if isinstance(data, Images) else "pairs"
    if method.cls._takes != held:
        raise CdelibError(
            f"The method {method.name} learns from {kinds[method.cls._takes]}, but {data.name} holds {kinds[held]}. "
            f"Choose from {', '.join(BUILT_IN if held == 'pairs' else FOR_ENVIRONMENTS)}."
        )


def refuse_unknown(names: list[str], method: "MethodSpec") -> None:
    own = method.cls.Options.model_fields
    if clash := own.keys() & Settings.model_fields.keys():
        raise CdelibError(f"{method.name} has an option {min(clash)}, which is already a setting. Rename it.")
    for name in names:
        if name in Settings.model_fields or name in own:
            continue
        if owners := [other for other, (_, options) in EVERY_METHOD.items() if name in options.model_fields]:
            raise CdelibError(f"The method {method.name} has no setting {name}; it belongs to {', '.join(owners)}.")
        hint = did_you_mean(name, [*Settings.model_fields, *own])
        raise CdelibError(f"There is no setting {name!r}.{hint} `cdelib train --help` lists them.")


def _recipe(asked: Settings, method: "MethodSpec", pairs: "Pairs") -> dict[str, Any]:
    cls, epic = method.cls, pairs._kind == "epic"
    values = PROFILES[asked.profile] | {"crop": pairs._crop}
    if asked.profile == "laptop" and pairs._whole_scene:
        values["image_size"] = 168
    if asked.profile != "paper" and cls.features == "patches":
        values["tuned_blocks"] = 0  # a tuned block would have to compute every patch at every step
    if asked.profile == "paper" and epic:
        values |= _PAPER_ON_EPIC
    if asked.protocol == "benchmark":
        values |= {"selection": "oracle", "train_size": 1000 if epic else 5000}
        if cls._benchmark is not None:
            values |= _BENCHMARK_BASELINE | {"epochs": 200 if epic else 50} | dict(cls._benchmark)
            if epic:
                values["tuned_blocks"] = 0
    values |= cls.defaults
    if asked.profile == "smoke":  # stays tiny, whatever the method or the protocol would like
        values |= PROFILES["smoke"] | ({"backbone": f"random:{cls._family}"} if cls._family else {})
    return values


def _backbone_share(settings: Settings, method: "MethodSpec") -> float:
    if settings.protocol == "benchmark" and method.cls._benchmark is not None:
        return 1
    # One block learns too slowly at the paper's tenth; a whole network forgets at more.
    return 0.5 if settings.profile != "paper" and settings.tuned_blocks in (0, 1) else 0.1


def _refuse_contradictions(settings: Settings, method: "MethodSpec", pairs: "Pairs") -> None:
    if settings.shift == "environment":
        raise CdelibError("shift=environment is for single images. To hold out objects, use shift=systematic.")
    if settings.crop and pairs._boxes is None:
        raise CdelibError("crop needs boxes. Add the columns xmin, ymin, xmax and ymax to the table.")
    if "objects" in method.cls.needs and len(set(pairs._labels("object") or ()) - {""}) < 2:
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


def _own(model: type[Options], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in model.model_fields}
