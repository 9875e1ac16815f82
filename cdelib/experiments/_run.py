"""A stored run on pairs, ready to predict."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch

from cdelib._errors import CdelibError, CdelibWarning
from cdelib._progress import progress
from cdelib.data._images import as_image, box_region, parse_box, view
from cdelib.data._load import load_pairs
from cdelib.experiments._plan import boxes_for
from cdelib.experiments._stored_run import StoredRun, with_columns
from cdelib.training._activations import Activations, activations, encode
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


class Run(StoredRun):
    """A finished run, from `train` or `load`. Printing it shows its report.

    `settings`, `metrics` and `predictions` are what its folder, `path`, holds; `actions` are its answers.
    """

    @property
    def actions(self) -> list[str]:
        return self._record["actions"]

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
        names = [self.actions[i] for i in predicted.tolist()]
        return with_columns(pairs.table, {"predicted": names, "confidence": confidence.double().numpy().round(4)})

    def embed_pairs(self, pairs: Any) -> np.ndarray:
        """One row of `embed` for each pair of a table."""
        return self._for_all(load_pairs(pairs), "embed").numpy()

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

    @property
    def _names(self) -> tuple[list[str], list[str]]:
        return self.actions, self._record["objects"]
