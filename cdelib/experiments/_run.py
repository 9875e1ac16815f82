"""A stored run: its results, and its model ready to predict."""

import os
import shutil
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from cdelib._errors import CdelibError, CdelibWarning
from cdelib._files import cannot_write
from cdelib._progress import progress
from cdelib.analysis._summary import heading, summary
from cdelib.data._images import as_image, box_region, parse_box, view
from cdelib.data._load import load_pairs
from cdelib.data._table import read_table
from cdelib.experiments import _folder
from cdelib.experiments._assembly import make_backbone, make_method
from cdelib.experiments._plan import boxes_for
from cdelib.experiments._settings import Settings, validated
from cdelib.methods._base import Method
from cdelib.methods._options import BUILT_IN
from cdelib.methods._registry import find_method
from cdelib.models._hub import read_tensors
from cdelib.models._networks import Blueprint, build, pretrained
from cdelib.training._activations import Activations, activations, encode
from cdelib.training._hardware import choose_device, using
from cdelib.training._pair_task import PairInputs, masks_for
from cdelib.training._pictures import Pictures


class Prediction(dict[str, Any]):
    """`action` and `probabilities`, as attributes and as keys: the dictionary that `predict --json` prints."""

    @property
    def action(self) -> str:
        return self["action"]

    @property
    def probabilities(self) -> dict[str, float]:
        """For every action, the likeliest first. They are the model's own softmax, not calibrated."""
        return self["probabilities"]

    def __str__(self) -> str:
        return self.action


def load(path: str | os.PathLike[str], *, method: str | type[Method] | None = None, device: str = "auto") -> "Run":
    """Open a finished run. One trained with your own method predicts only if you name that `method` again."""
    return Run(Path(path).expanduser(), method, str(device))


class Run:
    """A finished run, from `train` or `load`. Printing it shows its report.

    `settings`, `metrics` and `predictions` are what its folder, `path`, holds; `actions` are its answers.
    """

    def __init__(
        self,
        path: Path,
        method: str | type[Method] | None,
        device: str,
        network: torch.nn.Module | None = None,
    ) -> None:
        self.path = path.absolute()
        self._record, self.metrics = _folder.read_run(path)
        self.settings: dict[str, Any] = self._record["settings"]
        self.actions: list[str] = self._record["actions"]
        self._named_method, self._device, self._network = method, device, network

    def __str__(self) -> str:
        return summary(self._record, self.metrics)

    def __repr__(self) -> str:
        scores = [
            f"{part.upper()} {self.metrics[part]['accuracy']:.3f}" for part in ("iid", "ood") if part in self.metrics
        ]
        return f"<Run: {heading(self._record)}; {', '.join(scores)}>"

    @property
    def predictions(self) -> pd.DataFrame:
        """Every pair that the run used, with its `split` and the `predicted` action."""
        table = read_table(self.path / _folder.PREDICTIONS).reset_index(drop=True)
        return table.astype({"confidence": float})

    def predict(self, before: Any, after: Any, *, box: Any = None) -> Prediction:
        """Name the action. Frames are paths, PIL images or arrays; `box` is (xmin, ymin, xmax, ymax) in `before`."""
        logits = self._one_pair(before, after, box).apply(self._method.predict, np.arange(1))[0]
        shares = logits.double().softmax(dim=0).tolist()
        ranked = sorted(zip(self.actions, shares, strict=True), key=lambda entry: -entry[1])
        return Prediction(action=ranked[0][0], probabilities=dict(ranked))

    def embed(self, before: Any, after: Any, *, box: Any = None) -> np.ndarray:
        """The pair's representation as a vector: for CDE, the delta embedding."""
        return self._one_pair(before, after, box).apply(self._method.embed, np.arange(1))[0].numpy()

    def predict_pairs(self, pairs: Any) -> pd.DataFrame:
        """The table's rows, in order, with `predicted` and its `confidence`. It needs no `action` column."""
        pairs = load_pairs(pairs)
        confidence, predicted = self._for_all(pairs, "predict").softmax(dim=1).max(dim=1)
        table = pairs.table.copy()
        added = {
            "predicted": [self.actions[i] for i in predicted.tolist()],
            "confidence": confidence.double().numpy().round(4),
        }
        for name, values in added.items():
            kept = name
            while kept in table:  # a column of the user's own is kept under another name
                kept = f"previous_{kept}"
            table = table.rename(columns={name: kept}).assign(**{name: values})
        return table

    def embed_pairs(self, pairs: Any) -> np.ndarray:
        """One row of `embed` for each pair of a table."""
        return self._for_all(load_pairs(pairs), "embed").numpy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copy the run to a folder that does not exist yet."""
        target = Path(path).expanduser()
        if target.exists():
            raise CdelibError(f"{target} already exists. Choose a new folder.")
        try:
            target.mkdir(parents=True)
            for name in _folder.FILES:
                if (self.path / name).exists():
                    shutil.copyfile(self.path / name, target / name)
        except OSError as error:
            raise cannot_write(target, error) from error

    def _one_pair(self, before: Any, after: Any, box: Any) -> PairInputs:
        method, backbone = self._method, self._method.backbone
        if "masks" in method.needs:
            raise CdelibError("This method needs the object's masks. Predict from a table that has them, with --pairs.")
        self._warn_unless(box is not None)
        images = [as_image(before), as_image(after)]
        region = None if box is None else box_region(parse_box(box), *images[0].size)
        values = encode(backbone, [view(image, backbone.blueprint.size, region) for image in images])
        return PairInputs(Activations(values, torch.tensor([[0, 1]])), None, backbone.mean.device).fixed_by(method)

    def _for_all(self, pairs: Any, function: str) -> torch.Tensor:
        method, backbone = self._method, self._method.backbone
        # A table's boxes crop as they would in training, unless this run was told to ignore its own.
        crop = self._settings.crop or (pairs._crop and not self._record["data"]["boxes"])
        boxes = boxes_for(pairs, self._settings.model_copy(update={"crop": crop}))
        self._warn_unless(boxes is not None)
        pictures = Pictures(pairs, backbone.blueprint.size, boxes, need_actions=False)
        masks = masks_for(type(method), pictures, backbone.grid)
        inputs = PairInputs(activations(pictures, backbone), masks, backbone.mean.device).fixed_by(method)
        chunks = np.array_split(np.arange(len(pairs)), range(256, len(pairs), 256))
        return torch.cat([inputs.apply(getattr(method, function), chunk) for chunk in progress(chunks, "Predicting")])

    def _warn_unless(self, has_box: bool) -> None:
        if self._settings.crop and not has_box:
            text = "This model was trained on boxes around the object. Without one it sees the whole picture."
            warnings.warn(text, CdelibWarning, stacklevel=4)

    @cached_property
    def _settings(self) -> Settings:
        shared = {name: value for name, value in self.settings.items() if name in Settings.model_fields}
        return validated(Settings, shared | {"compile": False})

    @cached_property
    def _method(self) -> Method:
        if not _folder.holds(self.path, self._record["id"]):
            raise CdelibError(f"The run in {self.path} was moved or replaced after it was opened. Load it again.")
        cls, device = self._method_class(), choose_device(self._device)
        options = validated(cls.Options, {n: v for n, v in self.settings.items() if n in cls.Options.model_fields})
        stored = self._record["network"]
        blueprint = Blueprint(**stored | {name: tuple(stored[name]) for name in ("size", "mean", "std")})
        with using(device, None):
            if self._settings.keep_backbone and self._network is None:
                network, frozen = build(blueprint), read_tensors(self.path / _folder.BACKBONE)
            else:
                network = self._network or self._pretrained_again(blueprint)
                frozen = network.state_dict()
            backbone = make_backbone(cls, self._settings, blueprint, network, device)
            method = make_method(cls, self._settings, options, backbone, self.actions, self._record["objects"])
        state = {f"backbone.network.{name}": tensor for name, tensor in frozen.items() if not backbone.is_tuned(name)}
        try:
            method.load_state_dict(state | read_tensors(self.path / _folder.WEIGHTS))
        except RuntimeError as error:
            raise CdelibError(
                f"The weights in {self.path} do not fit its settings and method. Restore the run's files and, for "
                "your own method, the code that trained it."
            ) from error
        return method.eval()

    def _pretrained_again(self, blueprint: Blueprint) -> torch.nn.Module:
        found, network = pretrained(self._settings.backbone, None, blueprint.size)
        if found.weights != blueprint.weights:
            raise CdelibError(
                f"{self._settings.backbone} is no longer the backbone that {self.path} was trained on, and the run "
                "did not keep its own. Train it again with keep_backbone."
            )
        return network

    def _method_class(self) -> type[Method]:
        name = self.settings["method"]
        if name in BUILT_IN:
            return find_method(name).cls
        if self._named_method is None:  # a run folder must not be able to make us import anything
            raise CdelibError(
                f"This run was trained with the method {name}, whose code is not part of cdelib. Name that code "
                "to use it: --method file.py:Class, or load(run, method=...)."
            )
        known = find_method(self._named_method)
        if known.source != self._record["method_source"]:
            warnings.warn(f"The code of {known.name} has changed since this run.", CdelibWarning, stacklevel=2)
        return known.cls
