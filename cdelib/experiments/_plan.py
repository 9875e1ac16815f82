"""From a request to a fully resolved run with its identity, before anything is trained."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from cdelib._util import CdelibError, CdelibWarning, digest
from cdelib.data import (
    PARTS,
    Images,
    PairIndex,
    Pairs,
    PairViews,
    Split,
    benchmark_split,
    content_key,
    draw_folds,
    draw_split,
    problem_lines,
    resolve_opposites,
    with_train_size,
    with_unseen_validation,
    with_validation,
)
from cdelib.experiments._profiles import default_method, resolve
from cdelib.methods import MethodSpec, find_method
from cdelib.models import NetworkSpec, pretrained
from cdelib.settings import OUTSIDE_IDENTITY, Options, Settings
from cdelib.training import choose_device

RESULTS_VERSION = 1  # raised whenever a change moves results, so that older runs are not taken for new ones
T = TypeVar("T")


class SharedResources:
    """What the runs of one call share: networks, checked pictures and, one set at a time, activations."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._latest: dict[str, tuple[Hashable, Any]] = {}

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._kept:
            try:
                self._kept[key] = make()
            except CdelibError as error:  # so that a sweep tries a dead download once, not once for each run
                self._kept[key] = error
        if isinstance(self._kept[key], CdelibError):
            raise self._kept[key]
        return self._kept[key]

    def latest(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        """For things too large to keep two of."""
        if kind not in self._latest or self._latest[kind][0] != key:
            self._latest.pop(kind, None)
            self._latest[kind] = key, make()
        return self._latest[kind][1]


@dataclass(frozen=True)
class BasePlan:
    settings: Settings
    options: Options
    method: MethodSpec
    spec: NetworkSpec
    network: torch.nn.Module
    data: Pairs | Images
    fingerprint: str
    splits: list[Split]  # one, or one for each fold

    @property
    def identity(self) -> str:
        # Shared settings at their defaults are left out, so that adding a setting keeps old identities.
        settings = self.settings.model_dump(mode="json", exclude={*OUTSIDE_IDENTITY, "backbone"}, exclude_defaults=True)
        plan = self.spec
        network = (plan.architecture, plan.arguments, plan.mean, plan.std, plan.weights)
        code = (RESULTS_VERSION, self.method.source)
        return digest(settings, self.options.model_dump(mode="json"), self.fingerprint, self.split_id, network, code)[
            :16
        ]

    @property
    def split_id(self) -> str:
        return digest(self.split_key)[:16]

    @property
    def split_key(self) -> Any:
        return [split.parts.tolist() for split in self.splits]

    @property
    def tests_key(self) -> Any:
        return [np.flatnonzero(self.parts == part).tolist() for part in ("iid", "ood")]

    @property
    def parts(self) -> np.ndarray:
        """Each pair's part; under cross-validation, that in the fold which tests it."""
        if len(self.splits) == 1:
            return self.splits[0].parts
        return np.where(np.any([split.parts == "iid" for split in self.splits], axis=0), "iid", "train")

    def flat_settings(self) -> dict[str, Any]:
        """Settings and options as they are recorded: without this machine's folders."""
        values = self.settings.model_dump(mode="json") | self.options.model_dump(mode="json")
        for name in ("backbone", "weights"):
            if values[name] and Path(values[name]).exists():
                values[name] = Path(values[name]).resolve().name
        return values

    def split_record(self) -> dict[str, Any]:
        split, parts = self.splits[0], self.parts
        folds = [f"Cross-validation over {len(self.splits)} folds of groups."] if len(self.splits) > 1 else []
        return {
            "id": self.split_id,
            "tests_id": digest(self.tests_key)[:16],
            "shift": split.shift,
            "held_out": split.held_out,
            self.method.cls._takes: {part: int((parts == part).sum()) for part in PARTS},
            "notes": folds + split.notes,
        }


@dataclass(frozen=True)
class Plan(BasePlan):
    pictures: PairViews
    index: PairIndex


def make_plan(data: Pairs | Images, given: Mapping[str, Any], resources: SharedResources) -> Any:
    """A `Plan` for pairs, and an `ImagePlan` for single images."""
    from cdelib.experiments._image_plan import plan_images  # it builds on this module

    method = find_method(given.get("method") or default_method(data))
    rest = {name: value for name, value in given.items() if name != "method"}
    return (
        plan_images(data, rest, method, resources) if isinstance(data, Images) else _plan(data, rest, method, resources)
    )


def _plan(pairs: Pairs, given: Mapping[str, Any], method: MethodSpec, resources: SharedResources) -> Plan:
    settings, options = resolve(given, method, pairs)
    spec, network = network_for(settings, resources)
    if method.cls._family not in (None, spec.family):
        raise CdelibError(
            f"{method.name} needs a {method.cls._family} backbone, not {settings.backbone}. Leave backbone out."
        )

    boxes = boxes_for(pairs, settings)
    framing = (pairs, settings.crop, boxes is pairs._boxes)
    pictures = resources.kept(("pictures", framing, spec.size), lambda: PairViews(pairs, spec.size, boxes))
    index, fingerprint = resources.kept(("index", pairs), lambda: _indexed(pictures))
    opposites = resolve_opposites(settings.opposites, index.action_names)
    keep = keeps_backbone(settings)
    settings = settings.model_copy(update={"image_size": spec.size, "opposites": opposites, "keep_backbone": keep})

    drawn_by = settings.model_dump_json(include=_DECIDE_THE_SPLIT)
    splits = resources.kept(("splits", pairs, drawn_by), lambda: _draw(index, settings, pairs._labels("split")))
    settings = settings.model_copy(update={"shift": splits[0].shift})
    return Plan(settings, options, method, spec, network, pairs, fingerprint, splits, pictures, index)


def network_for(settings: Settings, resources: SharedResources) -> tuple[NetworkSpec, torch.nn.Module]:
    source = (settings.backbone, settings.weights, settings.image_size)
    return resources.kept(("network", *source), lambda: pretrained(*source))


def keeps_backbone(settings: Settings) -> bool:
    """A local backbone cannot be found again by name, so its runs always keep it."""
    return settings.keep_backbone or settings.weights is not None or Path(settings.backbone).exists()


def training_device(device: str, profile: str) -> torch.device:
    chosen = choose_device(device)
    if profile == "paper" and chosen.type == "cpu" and device != "cpu":
        raise CdelibError(
            "The paper profile needs a GPU, and PyTorch finds none. On a CPU a run takes many hours: "
            "use --profile laptop, or insist with --device cpu."
        )
    return chosen


def boxes_for(pairs: Pairs, settings: Settings) -> Any:
    if not settings.crop:
        return None
    # The benchmark crops both frames with the after box, although that framing tells the outcome.
    return (settings.protocol == "benchmark" and pairs._after_boxes) or pairs._boxes


def _indexed(pictures: PairViews) -> tuple[PairIndex, str]:
    pairs = pictures.pairs
    if pictures.report.warnings:
        lines = [f"The data {pairs.name!r} may need a look:", *problem_lines(pictures.report.warnings)]
        warnings.warn("\n".join(lines), CdelibWarning, stacklevel=2)
    actions, objects, groups, own = (pairs._labels(name) for name in ("action", "object", "group", "split"))
    images = [(before.pixels, after.pixels) for before, after in pictures.views]
    index = PairIndex(actions or [], objects, groups, images)
    if len(index.action_names) < 2:
        raise CdelibError(
            f"The data {pairs.name!r} has only one action, so there is nothing to tell apart. Add another."
        )
    masks = [both and [content_key(mask) for mask in both] for both in pairs._masks or ()]
    return index, digest(images, actions, objects, groups, own, pairs._boxes, masks)


_DECIDE_THE_SPLIT = {"shift", "split_seed", "selection", "protocol", "train_size", "folds", "opposites"}


def _draw(index: PairIndex, settings: Settings, own: list[str] | None) -> list[Split]:
    seed = settings.split_seed
    if settings.folds:
        splits = draw_folds(index, settings.folds, seed)
        if own is not None:
            splits[0] = replace(splits[0], notes=["The table's split column is not used."])
        return [with_train_size(index, split, settings.train_size, seed) for split in splits]

    if settings.protocol == "benchmark" and settings.shift != "table":
        split = benchmark_split(index, settings.shift, seed, settings.opposites or ())
    else:
        split = draw_split(index, settings.shift, seed, own)
    if settings.selection == "validation":
        split = with_validation(index, split, seed)
    elif settings.selection == "held-out-objects":
        split = with_unseen_validation(index, split, seed)
    elif settings.selection == "oracle" and not len(split.positions("ood")):
        raise CdelibError("selection=oracle reads the OOD set, and this split has none. Use --selection validation.")
    if len(split.positions("train")) < 2:
        raise CdelibError("The split leaves fewer than two pairs to train on. Add pairs.")
    return [with_train_size(index, split, settings.train_size, seed)]
