"""A stored run on single images."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from cdelib._util import CdelibError
from cdelib.data import ImageTable, ViewCache, as_image, load_images, view
from cdelib.experiments._stored_run import StoredRun, with_columns
from cdelib.tasks import ImageInputs, Scale, answers_of, labels_as_text, levels_of
from cdelib.training import Activations, activations_of, encode


class ImagePrediction(dict[str, Any]):
    """`label` and `probabilities`, as attributes and as keys: the dictionary that `predict --json` prints."""

    @property
    def label(self) -> str | list[float]:
        """A class, or the numbers of a continuous label."""
        return self["label"]

    @property
    def probabilities(self) -> dict[str, float]:
        """For every class, the likeliest first. They are not calibrated. Empty for a continuous label."""
        return self["probabilities"]

    def __str__(self) -> str:
        return self.label if isinstance(self.label, str) else labels_as_text(np.array([self.label]), [])[0]


class ImageRun(StoredRun):
    """A finished run of ACIA or one of its baselines, from `train` or `load`. Printing it shows its report.

    `settings`, `metrics` and `predictions` are what its folder, `path`, holds; `labels` are its answers.
    """

    @property
    def labels(self) -> list[str]:
        return self._record["labels"]

    def predict(self, image: Any) -> ImagePrediction:
        """The label of one image: a path, a PIL image or an array."""
        output = self._levels(self._one(image))[2]
        if self._scale:
            return ImagePrediction(label=self._scale.answers(output)[0].tolist(), probabilities={})
        shares = output[0].double().softmax(dim=0).tolist()
        ranked = sorted(zip(self.labels, shares, strict=True), key=lambda entry: -entry[1])
        return ImagePrediction(label=ranked[0][0], probabilities=dict(ranked))

    def embed(self, image: Any, *, level: str = "high") -> np.ndarray:
        """The image's representation at the `low` or the `high` level."""
        if level not in ("low", "high"):
            raise CdelibError(f"level is 'low' or 'high', not {level!r}.")
        return self._levels(self._one(image))[level == "high"][0].numpy()

    def predict_images(self, images: Any) -> pd.DataFrame:
        """A table's rows, in order, with `predicted` and its `confidence`. It needs only the `image` column."""
        images, backbone = load_images(images), self._method.backbone
        if not isinstance(images, ImageTable):
            raise CdelibError(f"{images.name} has no table. The run's own answers on it are in its predictions.")
        store = ViewCache(backbone.spec.size)
        output = self._levels(activations_of(images._views(store, labelled=False), store, backbone))[2]
        confidence = np.nan if self._scale else output.softmax(dim=1).amax(dim=1).double().numpy().round(4)
        predicted = labels_as_text(answers_of(output, self._scale), self.labels)
        return with_columns(images._table, {"predicted": predicted, "confidence": confidence})

    @property
    def _names(self) -> tuple[list[str], list[str]]:
        return self.labels, self._record["environments"]

    @property
    def _scale(self) -> Scale | None:
        return self._record["scale"] and Scale(**self._record["scale"])

    def _one(self, image: Any) -> Activations:
        backbone = self._method.backbone
        return Activations(encode(backbone, [view(as_image(image), backbone.spec.size)]), torch.tensor([[0]]))

    def _levels(self, inputs: Activations) -> list[torch.Tensor]:
        method = self._method
        return levels_of(method, ImageInputs(inputs, None, method.backbone.mean.device).precomputed(method))
