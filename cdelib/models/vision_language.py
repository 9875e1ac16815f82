"""The image towers of CLIP, SigLIP and GroupViT, through transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cdelib.messages import CdelibError
from cdelib.models.hub import has_weights, missing_weights, say_download_size

FAMILIES = ("clip", "siglip", "groupvit")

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
    "siglip": (*_SHARED, "hidden_act", "layer_norm_eps"),
    "groupvit": (
        *_SHARED,
        *("hidden_act", "layer_norm_eps", "depths", "num_group_tokens", "num_output_groups"),
        *("assign_eps", "assign_mlp_ratio"),
    ),
}
_TINY = dict(zip(_SHARED, (32, 64, 3, 2, 32, 8), strict=True))
_TINY_EXTRAS: dict[str, dict[str, Any]] = {
    "clip": {"projection_dim": 24},
    "siglip": {},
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
    with loading(source) as transformers:
        whole = transformers.AutoConfig.from_pretrained(
            source, trust_remote_code=False, local_files_only=has_weights(source)
        )
        config = getattr(whole, "vision_config", whole)
        if family == "clip":
            config.projection_dim = whole.projection_dim
        return whole_model(model, source, "image", config=config)


@contextmanager
def loading(source: str) -> Iterator[Any]:
    """Gives the module transformers, kept from listing the other tower's unused weights."""
    transformers = _transformers(source)
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if has_weights(source):
        logging.disable_progress_bar()
    else:
        say_download_size(source)
    try:
        yield transformers
    except CdelibError:
        raise
    except ImportError as error:  # of what a tokenizer needs
        raise _needs_extra(source) from error
    except Exception as error:  # OSError, or whatever the hub's HTTP client raises
        raise missing_weights(source) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def whole_model(model: Any, source: str, tower: str, **options: Any) -> Any:
    # The publishers' repositories hold PyTorch files; a user's folder is never unpickled.
    local = True if Path(source).is_dir() else None
    options["local_files_only"] = has_weights(source)
    network, found = model.from_pretrained(source, use_safetensors=local, output_loading_info=True, **options)
    if found["missing_keys"]:
        raise CdelibError(f"{source} lacks weights of the {tower} tower, such as {min(found['missing_keys'])}.")
    return network.float()


def arguments(family: str, network: Any) -> dict[str, Any]:
    return {name: getattr(network.config, name) for name in _FIELDS[family]}


def features(family: str, network: nn.Module, images: Tensor) -> Tensor:
    """The image embedding as one token, or GroupViT's final group tokens: [B, tokens, D]."""
    output = network(pixel_values=images)
    if family == "groupvit":
        return output.last_hidden_state
    return (output.image_embeds if family == "clip" else output.pooler_output)[:, None]


def _model_class(family: str) -> Any:
    names = {"clip": "CLIPVisionModelWithProjection", "siglip": "SiglipVisionModel", "groupvit": "GroupViTVisionModel"}
    return getattr(_transformers(f"The {family} backbone"), names[family])


def _transformers(user: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise _needs_extra(user) from error
    return transformers


def _needs_extra(user: str) -> CdelibError:
    return CdelibError(f'{user} needs the extra cdelib[transformers]. In the clone: pip install ".[transformers]".')
