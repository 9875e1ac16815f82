"""Fitting a plan's method on one split."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from cdelib._util import CdelibError
from cdelib.analysis import best_overlap, foreground_agreement, tiles
from cdelib.data import UNUSED, Split, read_stored
from cdelib.experiments._assembly import make_backbone, make_method
from cdelib.experiments._plan import Plan, SharedResources
from cdelib.methods import CDEPlus, Method, Slots
from cdelib.models import Backbone
from cdelib.tasks import LabelledBatches, PairInputs, PairTask, masks_for, still_pairs
from cdelib.training import Activations, DivergedError, activations, diagnose, encoding_key, fit, mask_shares, pretrain

FINAL = "final"
_STILL_PAIRS = 32
WATCHED = {"oracle": ("iid", "ood")}  # under any other rule, no test pair is read until training is over
SELECTED_BY = {"validation": "val", "held-out-objects": "val", "oracle": "ood", "last": None}


@dataclass
class Outcome:
    """What one fit leaves behind, besides its weights."""

    logits: torch.Tensor  # for the pairs that its split uses, in the table's order
    history: list[dict[str, float]]
    epoch: int
    warnings: list[str]
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Trainer:
    plan: Plan
    resources: SharedResources
    device: torch.device
    work: Path

    def fit(self, split: Split, name: str, like: Outcome | None = None) -> tuple[Method, Outcome]:
        """`like` is an earlier fit whose schedule and chosen epoch this one repeats."""
        plan, settings, training = self.plan, self.plan.settings, split.positions("train")
        backbone = make_backbone(plan.method.cls, settings, plan.spec, plan.network, self.device)
        method = self.new_method(backbone)
        inputs = raw = self.inputs(backbone)
        if (stage := method._pretrainer()) is not None:
            checkpoint = self.work / f"pretraining-{name}.safetensors"
            learnt = pretrain(stage, raw.frames, raw.indices(training), settings.seed, checkpoint)
            inputs = self.resources.latest("fixed", (plan.pictures, learnt), lambda: raw.fixed_by(method))
        elif isinstance(method, CDEPlus):
            with torch.no_grad():
                method._survey(LabelledBatches(raw, plan.index, np.random.default_rng(0).permutation(training)))
            inputs = self.fixed_inputs(method)
        self._refuse_misshapen(method, inputs, training)

        watched = WATCHED.get(settings.selection, ("val",))
        task = PairTask(inputs, plan.index.action, plan.index.object, split, settings.batch_size, watched)
        epochs = max(settings.epochs, math.ceil(settings.min_steps / task.steps_per_epoch))
        result = fit(
            method,
            task,
            epochs=len(like.history) if like else epochs,
            stop_after=like.epoch if like else None,
            seed=settings.seed,
            checkpoint=self.work / f"checkpoint-{name}.safetensors",
            select_by=None if name == FINAL else SELECTED_BY[settings.selection],
            title=f"Training ({name})" if settings.final_fit else "Training",
        )

        extras = self._conclude(method, inputs, split, like) if isinstance(method, CDEPlus) else {}

        used = np.flatnonzero(split.parts != UNUSED)
        logits = inputs.apply(method.predict, used)
        if not logits.isfinite().all():
            raise DivergedError("The trained model gives non-finite answers. Lower lr, or use --precision fp32.")
        embeddings = inputs.apply(method.embed, np.random.default_rng(0).permutation(training)[:128])
        doubts = diagnose(embeddings, logits[split.parts[used] == "train"], result.history)
        if isinstance(method, Slots):
            extras = self._slot_scores(method, raw, split.positions("iid"))
        return method, Outcome(logits, result.history, result.epoch, doubts, extras)

    def new_method(self, backbone: Backbone) -> Method:
        plan, index = self.plan, self.plan.index
        names = (index.action_names, index.object_names)
        return make_method(plan.method.cls, plan.settings, plan.options, backbone, *names)

    def inputs(self, backbone: Backbone) -> PairInputs:
        cls, pictures, grid = self.plan.method.cls, self.plan.pictures, backbone.grid
        masks = self.resources.kept(("masks", pictures, grid, cls.needs), lambda: masks_for(cls, pictures, grid))
        key = (pictures, encoding_key(backbone), self.device)
        frames = self.resources.latest("frames", key, lambda: activations(pictures, backbone).resident_on(self.device))
        return PairInputs(frames, masks and masks.resident_on(frames.values.device), self.device)

    def fixed_inputs(self, method: Method) -> PairInputs:
        raw = self.inputs(method.backbone)
        if not isinstance(method, CDEPlus):
            return raw.fixed_by(method)
        key = (self.plan.pictures, encoding_key(method.backbone), self.device, method._fixed_name())
        return self.resources.latest("fixed", key, lambda: raw.fixed_by(method))

    @torch.no_grad()
    def _conclude(self, method: CDEPlus, inputs: PairInputs, split: Split, like: Outcome | None) -> dict[str, Any]:
        if like:  # a final fit has no validation pairs of its own
            method.load_state_dict({n: torch.tensor(v) for n, v in like.extras.get("calibration", {}).items()}, False)
        shown = np.random.default_rng(0).permutation(split.positions("train"))[:_STILL_PAIRS]
        still = still_pairs(self.plan.pictures, shown, method).batch(torch.arange(len(shown)))
        training, validation = (
            LabelledBatches(inputs, self.plan.index, split.positions(part)) for part in ("train", "val")
        )
        method._conclude(training, validation, still)
        return {"calibration": {"mix": method.mix.item(), "scale": method.scale.item()}} if validation else {}

    def _refuse_misshapen(self, method: Method, inputs: PairInputs, training: np.ndarray) -> None:
        shape = list(inputs.apply(method.eval().predict, training[:2]).shape)
        if shape != [2, len(method.actions)]:
            raise CdelibError(
                f"{self.plan.method.name}.predict must return logits of shape [pairs, actions]: "
                f"[2, {len(method.actions)}] for two pairs, not {shape}."
            )

    def _slot_scores(self, method: Slots, inputs: PairInputs, tested: np.ndarray) -> dict[str, Any]:
        """How well the slots follow the objects in IID images, beside two controls. Needs the data's masks."""
        pictures, grid = self.plan.pictures, method.autoencoder.grid
        if not len(tested) or not all(pictures.pairs._masks or [None]):
            return {}

        def segments(of: Any) -> np.ndarray:
            return inputs.apply(lambda batch: of.autoencoder.segments(batch.frames.chunk(2)[0].float()), tested).numpy()

        found = {
            "slots": segments(method),
            "untrained slots": segments(self.new_method(method.backbone).eval()),
            "fixed tiles": tiles(grid, method.options.slots, len(tested)),
        }
        shares: Activations = self.resources.kept(("shares", pictures, grid), lambda: mask_shares(pictures, grid))
        masks = shares.values[shares.rows[tested, 0]].numpy()
        scores = {"best IoU": {name: best_overlap(division, masks) for name, division in found.items()}}
        if (maps := pictures.pairs._instances) and not self.plan.settings.crop:
            ids = [read_stored(maps[at]).resize(grid[::-1], Image.Resampling.NEAREST) for at in tested]
            truth = np.stack([np.asarray(image).ravel() for image in ids])
            scores["FG-ARI"] = {name: foreground_agreement(division, truth) for name, division in found.items()}
        return {"segmentation": scores}
