"""`make gpu-book`: the CDE notebooks on their own data, filed in `gpu/` under the card's name."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch

import cdelib
from book.catalog import NOTEBOOKS, ROOT, defaults_of
from book.estimate import estimate
from book.routes import Stage, devices_of, recipe, run_stages, spread
from cdelib.files import atomic_write, read_json
from cdetools.runs.records import refuse_other_format

_FORMAT = 1
# The most telling first. Slot pre-training makes multi_object the longest of the paper's tables.
_ORDER = [
    *("single_object", "confounding", "ablation_losses", "real_world", "geometry", "properties", "ablation_backbone"),
    *("ablation_alpha", "ablation_topk", "multi_object", "protocol", "datasets"),
]
_TUTORIALS = ["quickstart", "from_scratch", "your_own_paper", "words"]  # and words, which has no recipe to run
_HEADLINE = ["Vanilla-V", "cde"]


class Card(NamedTuple):
    """One card's pages under one profile. Its folder also holds their `results/` and `figures/`."""

    name: str
    profile: str
    folder: Path

    @property
    def notebooks(self) -> list[str]:
        return [name for name in cde_notebooks() if (self.folder / f"{name}.ipynb").is_file()]


def cards() -> list[Card]:
    found = []
    for path in sorted((ROOT / "gpu").glob("*/card.json")):
        refuse_other_format(content := read_json(path), _FORMAT, path, ("name", "profile"))
        found.append(Card(content["name"], content["profile"], path.parent))
    return found


def cde_notebooks() -> list[str]:
    others = [name for name in NOTEBOOKS if name not in _ORDER + _TUTORIALS and not name.startswith("acia_")]
    return _ORDER + [name for name in others if "publish" in defaults_of(name)]


def gpu_plan(card: Card, settings: dict[str, Any], names: list[str]) -> list[Stage]:
    """Table 1 begins with its two headline rows, on one split and then on all, unless the card has its page already."""
    if others := [name for name in names if name not in cde_notebooks()]:
        raise cdelib.CdelibError(f"gpu-book does not run {others[0]}. Choose from {', '.join(cde_notebooks())}.")
    stages = [
        Stage(name, recipe(name, card.profile, settings)) for name in cde_notebooks() if name in names or not names
    ]
    name, whole = stages[0]
    if name != "single_object" or name in card.notebooks or "methods" in whole:
        return stages
    headline = whole | {"methods": _HEADLINE}
    splits = whole["split_seeds"]
    first = [headline | {"split_seeds": splits[:1]}] if isinstance(splits, list) and len(splits) > 1 else []
    return [*(Stage(name, parameters) for parameters in (*first, headline)), *stages]


def card_of(devices: list[str], profile: str) -> Card:
    kinds = {"cpu": "CPU", "mps": "Apple GPU"}
    name = " and ".join(sorted({kinds.get(one) or torch.cuda.get_device_name(one) for one in devices})) or "Slurm"
    return Card(name, profile, ROOT / "gpu" / re.sub(r"\W+", "-", f"{name} {profile}".lower()))


def gpu_book(profile: str, settings: dict[str, Any], names: list[str]) -> None:
    devices = devices_of(profile, settings)
    card = card_of(devices, profile)
    stages = gpu_plan(card, spread(settings, devices), names)
    print(f"The {profile} profile on {card.name}, into {card.folder.relative_to(ROOT)}.", flush=True)
    print(estimate(stages, devices, card.folder), flush=True)
    with atomic_write(card.folder / "card.json") as scratch:
        scratch.write_text(json.dumps({"format": _FORMAT, "name": card.name, "profile": profile}) + "\n")
    run_stages(stages, records=card.folder, pages=card.folder, where=f"on {card.name}")
