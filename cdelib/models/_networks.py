"""From a backbone's name to a pretrained network, and from its stored blueprint back to an empty one.

timm takes seconds to import, so only the functions that use it do. A notebook that shows stored runs calls none.
"""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cdelib._errors import CdelibError, did_you_mean
from cdelib._files import read_json
from cdelib.models import _dinov2, _vision_language
from cdelib.models._hub import fingerprint, model_file, read_tensors

RANDOM = "random:"
PIXELS = "pixels"
Size = tuple[int, int]  # height, width


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a network again without the hub. Stored with every run."""

    family: str  # "timm", "clip", "groupvit" or "pixels"
    architecture: str
    arguments: dict[str, Any]
    size: Size
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # ImageNet's
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    weights: str = ""  # fingerprint of the pretrained weights


def build(blueprint: Blueprint) -> nn.Module:
    if blueprint.family == PIXELS:
        return nn.Identity()
    if blueprint.family in _vision_language.FAMILIES:
        return _vision_language.build(blueprint.family, blueprint.arguments)
    return _create(blueprint)


def pretrained(name: str, weights: str | None, size: Size) -> tuple[Blueprint, nn.Module]:
    """The network for images of about `size`. The blueprint has the exact size, in whole patches."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # a `random:` backbone is the same one in every run
        blueprint, network = _open(name, weights, size)
    if not blueprint.weights:
        blueprint = replace(blueprint, weights=fingerprint(network.state_dict()))
    return blueprint, network.eval().requires_grad_(False)


def _open(name: str, weights: str | None, size: Size) -> tuple[Blueprint, nn.Module]:
    if weights is not None:
        blueprint = _timm_blueprint(name.removeprefix("timm/"), size)
        return _with_timm_weights(blueprint, read_tensors(Path(weights)), weights)
    if name == PIXELS:
        return Blueprint(PIXELS, PIXELS, {}, size, (0.5,) * 3, (0.5,) * 3), nn.Identity()
    if name.startswith(RANDOM):
        name = name.removeprefix(RANDOM)
        if name in _vision_language.FAMILIES:
            return _vision_language_network(name, _vision_language.tiny(name))
        blueprint = _timm_blueprint(name, size)
        return blueprint, _create(blueprint)

    path = Path(name)
    if path.is_file():
        if not path.with_name("config.json").is_file():
            raise CdelibError(
                f"The file {name} has no config.json beside it to tell its architecture. "
                f"Name the architecture too: --backbone resnet18 --weights {name}."
            )
        return _from_repository(str(path.parent), path.name, size)
    if not path.is_dir():
        names_weights = path.suffix.lower() in (".safetensors", ".pt", ".pth", ".bin")
        if path.is_absolute() or name.startswith(".") or names_weights:
            raise CdelibError(f"The backbone {name} does not exist. Check the path.")
        if "/" not in name:
            name = _timm_repository(name)
    return _from_repository(name, "model.safetensors", size)


def _timm_repository(name: str) -> str:
    config = _timm_config(name)
    if not config.hf_hub_id:
        raise CdelibError(f"timm has no pretrained weights for {name}. Give a file with --weights.")
    return str(config.hf_hub_id)


def _from_repository(source: str, weights_name: str, size: Size) -> tuple[Blueprint, nn.Module]:
    config = read_json(model_file(source, "config.json"))
    kind = config.get("model_type", "")
    if family := _vision_language.family_of(kind):
        return _vision_language_network(family, _vision_language.pretrained(family, source))
    if kind == "dinov2":
        return _dinov2_network(config, model_file(source, weights_name), size)
    if "architecture" not in config:
        raise CdelibError(
            f"The backbone {source} is a transformers model of type {kind!r}. Of those, cdelib reads DINOv2, CLIP "
            "and GroupViT; give any other by its timm name, such as vit_base_patch16_224."
        )
    blueprint = _timm_blueprint(config["architecture"], size, config.get("model_args", {}))
    stored = config.get("pretrained_cfg", {})
    mean, std = stored.get("mean", blueprint.mean), stored.get("std", blueprint.std)
    blueprint = replace(blueprint, mean=tuple(mean), std=tuple(std))
    return _with_timm_weights(blueprint, read_tensors(model_file(source, weights_name)), source)


def _dinov2_network(config: dict[str, Any], file: Path, size: Size) -> tuple[Blueprint, nn.Module]:
    blueprint = _timm_blueprint(_dinov2.ARCHITECTURE, size, _dinov2.timm_arguments(config))
    state = read_tensors(file)
    with torch.device("meta"):  # drawing weights only to replace them takes longer than reading them
        network: Any = _create(blueprint)
    try:
        mapped = _dinov2.timm_state(state, len(network.blocks), network.patch_embed.grid_size)
        network.load_state_dict({name: tensor.float() for name, tensor in mapped.items()}, assign=True)
    except (KeyError, RuntimeError) as error:
        raise CdelibError(f"{file} does not hold the DINOv2 model that its config.json describes.") from error
    return replace(blueprint, weights=fingerprint(state)), network


def _vision_language_network(family: str, network: Any) -> tuple[Blueprint, nn.Module]:
    from timm.data import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

    side = network.config.image_size  # these are only ever used frozen, at the size that they were trained on
    arguments = _vision_language.arguments(family, network)
    if family == "clip":
        return Blueprint(family, family, arguments, (side, side), OPENAI_CLIP_MEAN, OPENAI_CLIP_STD), network
    return Blueprint(family, family, arguments, (side, side)), network


def _timm_config(name: str) -> Any:
    import timm

    if not timm.is_model(name):
        hint = did_you_mean(name, [*timm.list_models(), *timm.list_pretrained()])
        raise CdelibError(f"timm has no backbone named {name!r}.{hint} timm.list_pretrained() lists the names.")
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise CdelibError(f"timm has no weights named {name!r}.{did_you_mean(name, timm.list_pretrained())}") from error


def _timm_blueprint(name: str, size: Size, arguments: dict[str, Any] | None = None) -> Blueprint:
    config = _timm_config(name)
    blueprint = Blueprint("timm", name.split(".")[0], dict(arguments or {}), size, config.mean, config.std)
    if not config.fixed_input_size:
        return blueprint
    with torch.device("meta"):
        patch = getattr(getattr(_create(blueprint), "patch_embed", None), "patch_size", 1)
    # Rounded up, because a patch embedding would silently crop what is left over.
    height, width = (patch, patch) if isinstance(patch, int) else patch
    size = (math.ceil(size[0] / height) * height, math.ceil(size[1] / width) * width)
    return replace(blueprint, size=size, arguments={**blueprint.arguments, "img_size": list(size)})


def _create(blueprint: Blueprint, state: dict[str, Tensor] | None = None) -> nn.Module:
    import timm

    _timm_config(blueprint.architecture)  # refuses timm's "hf-hub:" and "local-dir:" forms
    arguments = {key: tuple(v) if isinstance(v, list) else v for key, v in blueprint.arguments.items()}
    arguments["num_classes"] = 0
    if unsafe := [name for name in arguments if name.startswith(("pretrained", "checkpoint"))]:  # they name files
        raise CdelibError(f"The stored arguments of {blueprint.architecture} hold {unsafe[0]}. Remove it.")
    return timm.create_model(
        blueprint.architecture,
        pretrained=state is not None,
        pretrained_cfg_overlay={"state_dict": state, "custom_load": False} if state else None,
        **arguments,
    )


def _with_timm_weights(blueprint: Blueprint, state: dict[str, Tensor], source: str) -> tuple[Blueprint, nn.Module]:
    blueprint = replace(blueprint, weights=fingerprint(state))
    mismatch = f"The weights in {source} do not fit the architecture {blueprint.architecture}. Name the right one."
    if not state:
        raise CdelibError(mismatch)
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        network = _create(blueprint, dict(state))
        # timm loads leniently once the classifier is dropped. A second, differently drawn network
        # agrees with the first only where the file supplied the values.
        twin = _create(blueprint, dict(state))
    except (RuntimeError, KeyError, ValueError) as error:
        raise CdelibError(mismatch) from error
    if not all(map(torch.equal, network.parameters(), twin.parameters())):
        raise CdelibError(mismatch)
    return blueprint, network
