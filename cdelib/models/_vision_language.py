"""The image towers of CLIP and GroupViT, through transformers."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cdelib._util import CdelibError
from cdelib.models._hub import missing_weights

FAMILIES = ("clip", "groupvit")

_SHARED = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "image_size",
    "patch_size",
)
_FIELDS = {
    "clip": (*_SHARED, "hidden_act", "layer_norm_eps", "projection_dim"),
    "groupvit": (
        *_SHARED,
        *("hidden_act", "layer_norm_eps", "depths", "num_group_tokens", "num_output_groups"),
        *("assign_eps", "assign_mlp_ratio"),
    ),
}
_TINY = dict(zip(_SHARED, (32, 64, 3, 2, 32, 8), strict=True))
_TINY_EXTRAS: dict[str, dict[str, Any]] = {
    "clip": {"projection_dim": 24},
    "groupvit": {"depths": [1, 1, 1], "num_group_tokens": [16, 8, 0], "num_output_groups": [16, 8, 8]},
}


def family_of(model_type: str) -> str | None:
    family = model_type.removesuffix("_vision_model")
    return family if family in FAMILIES else None


def build(family: str, arguments: dict[str, Any]) -> nn.Module:
    model = _model_class(family)
    return model(model.config_class(**{name: arguments[name] for name in _FIELDS[family] if name in arguments}))


def tiny(family: str) -> nn.Module:
    """The real architecture at a toy size, with random weights."""
    return build(family, _TINY | _TINY_EXTRAS[family])


def pretrained(family: str, source: str) -> nn.Module:
    model = _model_class(family)
    from transformers import AutoConfig, logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # or it lists the text tower's unused weights
    try:
        whole = AutoConfig.from_pretrained(source, trust_remote_code=False)
        config = getattr(whole, "vision_config", whole)
        if family == "clip":
            config.projection_dim = whole.projection_dim
        # The publishers' repositories hold PyTorch files; a user's folder is never unpickled.
        local = True if Path(source).is_dir() else None
        network, found = model.from_pretrained(source, config=config, use_safetensors=local, output_loading_info=True)
    except Exception as error:  # OSError, or whatever the hub's HTTP client raises
        raise missing_weights(source) from error
    finally:
        logging.set_verbosity(verbosity)
    if found["missing_keys"]:
        raise CdelibError(f"{source} lacks weights of the image tower, such as {min(found['missing_keys'])}.")
    return network.float()


def arguments(family: str, network: Any) -> dict[str, Any]:
    return {name: getattr(network.config, name) for name in _FIELDS[family]}


def features(family: str, network: nn.Module, images: Tensor) -> Tensor:
    """CLIP's image embedding as one token, or GroupViT's final group tokens: [B, tokens, D]."""
    output = network(pixel_values=images)
    return output.image_embeds[:, None] if family == "clip" else output.last_hidden_state


def _model_class(family: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise CdelibError(f"The {family} backbone needs transformers: pip install transformers.") from error
    return transformers.CLIPVisionModelWithProjection if family == "clip" else transformers.GroupViTVisionModel
