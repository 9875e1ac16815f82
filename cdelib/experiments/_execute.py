"""Carrying out a plan: fit, test, and write the run's files."""

import math
import platform
import time
import warnings
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from cdelib._errors import CdelibError, CdelibWarning
from cdelib._files import digest, replacing, write_json
from cdelib._progress import say
from cdelib._version import __version__
from cdelib.analysis._metrics import score
from cdelib.analysis._summary import heading, split_lines, summary
from cdelib.data._sheet import contact_sheet
from cdelib.data._split_catalog import UNUSED, Split
from cdelib.data._table import write_table
from cdelib.experiments import _folder
from cdelib.experiments._assembly import make_backbone, make_method
from cdelib.experiments._plan import RESULTS_VERSION, Plan, Workbench, training_device
from cdelib.methods._base import Method
from cdelib.models._hub import write_tensors
from cdelib.training import _diagnosis, _hardware
from cdelib.training._activations import activations, encoding_key
from cdelib.training._checkpoint import load_state, save_state
from cdelib.training._loop import DivergedError, fit
from cdelib.training._pair_task import PairInputs, PairTask, masks_for

_WATCHED = {"oracle": ("iid", "ood")}  # under any other rule, no test pair is read until training is over
_SELECTED_BY = {"validation": "val", "held-out-objects": "val", "oracle": "ood", "last": None}


@dataclass
class _Outcome:
    """What one fit leaves behind, besides its weights."""

    logits: torch.Tensor  # for the pairs that its split uses, in the table's order
    history: list[dict[str, float]]
    epoch: int
    warnings: list[str]


def execute(
    plan: Plan,
    folder: Path,
    bench: Workbench,
    *,
    overwrite: bool = False,
    wait: bool = False,
    draw: bool = True,
) -> None:
    settings = plan.settings
    device = training_device(settings.device, settings.profile)
    with _folder.locked(folder, wait=wait), _hardware.using(device, settings.workers):
        if not overwrite and _folder.holds(folder, plan.identity):
            return  # another process finished it while this one waited
        record = _record(plan, device)
        work = _folder.open_work(folder, record, overwrite=overwrite)
        say("\n".join([heading(record), *split_lines(record["split"])]))
        try:
            _Trainer(plan, bench, device, work).run(record, draw)
        except DivergedError:
            _folder.abandon(folder)
            raise
        _folder.finish(folder)


class _Trainer:
    def __init__(self, plan: Plan, bench: Workbench, device: torch.device, work: Path) -> None:
        self.plan, self.bench, self.device, self.work = plan, bench, device, work
        self.settings, self.catalog = plan.settings, plan.catalog

    def run(self, record: dict[str, Any], draw: bool) -> None:
        started, splits = time.perf_counter(), self.plan.splits
        found = _warn(_diagnosis.doubts_about(self.plan.options))
        if draw:
            self._draw_inputs()
        if self.settings.final_fit:
            outcomes = [self._tested(split, number) for number, split in enumerate(splits, start=1)]
            method, final = self._fit(self._everything(), "final", outcomes[0] if len(splits) == 1 else None)
        else:
            method, final = self._fit(splits[0], "main")
            outcomes = [final]
        found += _warn(
            list(dict.fromkeys(text for outcome in (*outcomes, final) for text in outcome.warnings))
        )

        predictions = self._predictions(outcomes)
        metrics = self._metrics(predictions, outcomes) | {
            "warnings": found,
            "seconds": time.perf_counter() - started,
        }
        write_tensors(self.work / _folder.WEIGHTS, method._learned_state())
        backbone = method.backbone
        if self.settings.keep_backbone:
            frozen = {
                name: t for name, t in backbone.network.state_dict().items() if not backbone.is_tuned(name)
            }
            write_tensors(self.work / _folder.BACKBONE, frozen)
        write_table(predictions, self.work / _folder.PREDICTIONS)
        with replacing(self.work / _folder.REPORT) as scratch:
            scratch.write_text(summary(record, metrics, most_rows=None) + "\n", encoding="utf-8")
        if draw:
            from cdelib.analysis._plots import confusion_picture

            confusion_picture(predictions, heading(record), self.work / _folder.CONFUSION)
        write_json(self.work / _folder.METRICS, metrics)

    def _tested(self, split: Split, number: int) -> _Outcome:
        """A fit whose weights are not kept. Its outcome is, so that a resumed run skips it."""
        path = self.work / f"outcome-{number}.safetensors"
        if (saved := load_state(path)) is not None:
            return _Outcome(**saved)
        _, outcome = self._fit(split, f"fold {number}" if len(self.plan.splits) > 1 else "main")
        save_state(path, vars(outcome))
        return outcome

    def _everything(self) -> Split:
        return Split("none", np.full(self.catalog.size, "train"))

    def _fit(self, split: Split, name: str, like: _Outcome | None = None) -> tuple[Method, _Outcome]:
        """`like` is an earlier fit whose schedule and chosen epoch this one repeats."""
        plan, settings, training = self.plan, self.settings, split.positions("train")
        backbone = make_backbone(plan.method.cls, settings, plan.blueprint, plan.network, self.device)
        names = (self.catalog.action_names, self.catalog.object_names)
        method = make_method(plan.method.cls, settings, plan.options, backbone, *names)
        inputs = self._inputs(method, training)

        watched = _WATCHED.get(settings.selection, ("val",))
        task = PairTask(inputs, self.catalog.action, self.catalog.object, split, settings.batch_size, watched)
        epochs = max(settings.epochs, math.ceil(settings.min_steps / task.steps_per_epoch))
        self._refuse_misshapen(method, inputs, training)
        result = fit(
            method,
            task,
            epochs=len(like.history) if like else epochs,
            stop_after=like.epoch if like else None,
            seed=settings.seed,
            checkpoint=self.work / f"checkpoint-{name.replace(' ', '-')}.safetensors",
            select_by=None if name == "final" else _SELECTED_BY[settings.selection],
            title="Training" if name == "main" else f"Training ({name})",
        )
        used = np.flatnonzero(split.parts != UNUSED)
        logits = inputs.apply(method.predict, used)
        if not logits.isfinite().all():
            raise DivergedError(
                "The trained model gives non-finite answers. Lower lr, or use --precision fp32."
            )
        embeddings = inputs.apply(method.embed, np.random.default_rng(0).permutation(training)[:128])
        doubts = _diagnosis.diagnose(embeddings, logits[split.parts[used] == "train"], result.history)
        return method, _Outcome(logits, result.history, result.epoch, doubts)

    def _inputs(self, method: Method, training: np.ndarray) -> PairInputs:
        pictures, backbone = self.plan.pictures, method.backbone
        needs_masks = "masks" in method.needs
        masks = self.bench.kept(
            ("masks", pictures, needs_masks, backbone.grid),
            lambda: masks_for(type(method), pictures, backbone.grid),
        )
        key = (pictures, encoding_key(backbone), self.device)
        frames = self.bench.latest(
            "frames", key, lambda: activations(pictures, backbone).resident_on(self.device)
        )
        inputs = PairInputs(frames, masks and masks.resident_on(frames.values.device), self.device)
        rows = frames.rows[inputs.indices(training)].unique()
        trained_on = digest([frames.keys[row] for row in rows.tolist()])
        method._pretrain(frames.values, rows, self.settings.seed, trained_on)
        return inputs.fixed_by(method)

    def _refuse_misshapen(self, method: Method, inputs: PairInputs, training: np.ndarray) -> None:
        shape = list(inputs.apply(method.eval().predict, training[:2]).shape)
        if shape != [2, len(method.actions)]:
            raise CdelibError(
                f"{self.plan.method.name}.predict must return logits of shape [pairs, actions]: "
                f"[2, {len(method.actions)}] for two pairs, not {shape}."
            )

    def _predictions(self, outcomes: list[_Outcome]) -> pd.DataFrame:
        pairs, parts, actions = self.plan.pictures.pairs, self.plan.parts, self.catalog.action_names
        logits, fold = torch.zeros(len(pairs), len(actions)), np.zeros(len(pairs), int)
        for number, (split, outcome) in enumerate(zip(self.plan.splits, outcomes, strict=True), start=1):
            used = np.flatnonzero(split.parts != UNUSED)
            answers = split.parts[used] == parts[used]
            logits[used[answers]], fold[used[answers]] = outcome.logits[answers], number
        confidence, predicted = logits.softmax(dim=1).max(dim=1)
        columns: dict[str, Any] = {
            "before": [frame.label for frame in pairs._before],
            "after": [frame.label for frame in pairs._after],
            **{name: pairs._labels(name) or "" for name in ("action", "object", "group")},
            "split": parts,
            "predicted": [actions[index] for index in predicted.tolist()],
            "confidence": [f"{value:.4f}" for value in confidence.tolist()],
        }
        return pd.DataFrame(columns | ({"fold": fold} if len(outcomes) > 1 else {}))[fold > 0]

    def _metrics(self, predictions: pd.DataFrame, outcomes: list[_Outcome]) -> dict[str, Any]:
        catalog, rule, first = self.catalog, self.settings.selection, outcomes[0]
        majority = np.empty(catalog.size, object)
        for split in self.plan.splits:
            commonest = np.bincount(catalog.action[split.positions("train")]).argmax()
            majority[split.parts == self.plan.parts] = catalog.action_names[commonest]
        metrics: dict[str, Any] = dict.fromkeys(("iid", "ood", "val"))
        for part in metrics:
            if len(rows := predictions[predictions["split"] == part]):
                metrics[part] = score(rows, catalog.unit[rows.index], majority[rows.index])
        if rule == "oracle" and metrics["iid"]:  # how the benchmark reports IID accuracy
            metrics["iid"]["best_epoch_accuracy"] = max(epoch["iid"] for epoch in first.history)
        judged = metrics["ood" if rule == "oracle" else "val"]
        selection = {"rule": rule, "epoch": first.epoch, "score": judged and judged["accuracy"]}
        return {part: found for part, found in metrics.items() if found} | {
            "selection": selection,
            "history": first.history,
        }

    def _draw_inputs(self) -> None:
        """A training pair of each action in turn, exactly as the model gets it."""
        pictures, catalog = self.plan.pictures, self.catalog
        training = pd.Series(np.random.default_rng(0).permutation(self.plan.splits[0].positions("train")))
        turn = training.groupby(catalog.action[training]).cumcount()
        items = []
        for position in training.to_numpy()[np.lexsort((catalog.action[training], turn))][:16]:
            before, after = (Image.fromarray(pictures.pixels(view)) for view in pictures.views[position])
            thing = (
                f" ({catalog.object_names[catalog.object[position]]})"
                if catalog.object[position] >= 0
                else ""
            )
            items.append((before, after, catalog.action_names[catalog.action[position]] + thing))
        contact_sheet(items, self.work / _folder.INPUTS)


def _warn(texts: list[str]) -> list[str]:
    for text in texts:
        warnings.warn(text, CdelibWarning, stacklevel=2)
    return texts


def _record(plan: Plan, device: torch.device) -> dict[str, Any]:
    packages = {name: metadata.version(name) for name in ("torch", "timm", "numpy", "pillow")}
    pairs = plan.pictures.pairs
    return {
        "format": _folder.FORMAT,
        "id": plan.identity,
        "results_version": RESULTS_VERSION,
        "settings": plan.flat_settings(),
        "method_source": plan.method.source,
        "data": {
            "name": pairs.name,
            "pairs": len(pairs),
            "boxes": pairs._boxes is not None,
            "fingerprint": plan.fingerprint,
        },
        "split": plan.split_record(),
        "actions": plan.catalog.action_names,
        "objects": plan.catalog.object_names,
        "network": asdict(plan.blueprint),
        "versions": {"cdelib": __version__, "python": platform.python_version(), **packages},
        "hardware": _hardware.describe_hardware(
            device, _hardware.choose_precision(plan.settings.precision, device)
        ),
    }
