"""From a request on single images to a fully resolved run."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdelib._util import CdelibError, CdelibWarning
from cdelib.data import Images, ImageTable, SampleRequest, Samples, problem_lines
from cdelib.experiments._plan import BasePlan, SharedResources, keeps_backbone, network_for
from cdelib.experiments._profiles import resolve
from cdelib.methods import MethodSpec


@dataclass(frozen=True)
class ImagePlan(BasePlan):
    samples: Samples

    @property
    def environments(self) -> list[str]:
        """Those that training sees."""
        seen = np.unique(self.samples.environment[self.parts == "train"])
        return [self.samples.environment_names[at] for at in seen]

    @property
    def split_key(self) -> Any:
        # Built-in data has the same parts under every seed, but other samples in them.
        return [self.parts.tolist(), self.settings.split_seed]

    @property
    def tests_key(self) -> Any:
        tested = [self.samples.names[at] for at in np.flatnonzero(np.isin(self.parts, ["iid", "ood"]))]
        return [tested, self.settings.split_seed]


def plan_images(images: Images, given: Mapping[str, Any], method: MethodSpec, resources: SharedResources) -> ImagePlan:
    options: Any
    settings, options = resolve(given, method, images)
    spec, network = network_for(settings, resources)
    request = SampleRequest(
        spec.size,
        options.intervention,
        options.strength,
        options.continuous,
        settings.shift,
        settings.split_seed,
        settings.train_size,
        settings.profile == "smoke",
    )
    samples = resources.kept(("samples", images, request), lambda: _drawn(images, request))
    split = samples.split
    if len(np.unique(samples.environment[split.parts == "train"])) < 2:
        raise CdelibError("Training needs images from at least two environments. Raise train_size.")
    needed = {"validation": "val", "oracle": "ood"}.get(settings.selection)
    if needed and not len(split.positions(needed)):
        raise CdelibError(f"selection={settings.selection} needs {needed} images, and has none. Use --selection last.")
    if options.continuous and options.tolerance is None:
        spread = float(samples.label[split.parts == "train"].std(axis=0).mean())
        options = options.model_copy(update={"tolerance": float(f"{spread / 10 or 1:.3g}")})
    keep = keeps_backbone(settings)
    settings = settings.model_copy(update={"image_size": spec.size, "shift": split.shift, "keep_backbone": keep})
    return ImagePlan(settings, options, method, spec, network, images, samples.fingerprint, [split], samples)


def _drawn(images: Images, request: SampleRequest) -> Samples:
    samples = images._samples(request)
    if isinstance(images, ImageTable) and (doubts := images._warnings()):
        lines = [f"The data {images.name!r} may need a look:", *problem_lines(doubts)]
        warnings.warn("\n".join(lines), CdelibWarning, stacklevel=2)
    return samples
