"""A stored run on pairs, ready to predict."""

import copy
import os
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from cdelib import records
from cdelib._util import CdelibError, CdelibWarning, progress
from cdelib.analysis import best_two, draw_heat, enlarged, prototype, unit
from cdelib.data import PairViews, as_image, box_region, load_pairs, parse_box, view
from cdelib.experiments._stored_run import StoredRun, with_columns
from cdelib.experiments._taught import read_taught, refuse_known_names, write_taught
from cdelib.experiments._timeline import NO_CHANGE, UNKNOWN, timeline, windows
from cdelib.methods import Batch, Method, as_model, with_taught
from cdelib.tasks import PairInputs, boxes_for, masks_for
from cdelib.training import Activations, activations, encode

Place = str | os.PathLike[str]


class Prediction(dict[str, Any]):
    """`action` and `probabilities`, as attributes and as keys: the dictionary that `predict --json` prints."""

    @property
    def action(self) -> str:
        return self["action"]

    @property
    def probabilities(self) -> dict[str, float]:
        """For every action, the likeliest first. Only those of `cde-plus` are calibrated."""
        return self["probabilities"]

    @property
    def doubt(self) -> str | None:
        """`no change` or `unknown action`, where `cde-plus` thinks that none of its actions may fit."""
        return self.get("doubt")

    def __str__(self) -> str:
        return self.action


class Run(StoredRun):
    """A finished run, from `train` or `load`. Printing it shows its report.

    `settings`, `metrics` and `predictions` are what its folder, `path`, holds; `actions` are its answers.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        has_taught = records.TAUGHT in self._checksums or (self.path / records.TAUGHT).exists()
        self._taught: dict[str, np.ndarray] = self._read(records.TAUGHT, read_taught) if has_taught else {}

    @cached_property
    def model(self) -> torch.nn.Module:
        """The trained model as a module of its own, on the CPU and in fp32: `logits, embedding = model(before, after)`.

        Frames are floats from 0 to 1, [B, 3, H, W], and the logits follow `actions`. For `cde` this is a
        `GlobalDeltaModel`, and for `cde-patch` a `PatchDeltaModel`.
        """
        plain = self._settings.model_copy(update={"fast": False, "precision": "fp32", "checkpointing": False})
        method = self._rebuilt(plain, torch.device("cpu"))
        if "masks" in method.needs:
            raise CdelibError("This method needs the object's masks, so it has no model of two frames alone.")
        method.backbone.network = copy.deepcopy(method.backbone.network)  # its frozen blocks are shared
        return as_model(method, self._taught_prototypes).eval()

    @property
    def actions(self) -> list[str]:
        return [*self._record["actions"], *self._taught]

    def predict(
        self,
        before: Any,
        after: Any,
        *,
        box: Any = None,
        abstain: bool = False,
        draw: Place | None = None,
        overwrite: bool = False,
    ) -> Prediction:
        """Name the action. Frames are paths, open files, PIL images or arrays.

        `box` is (xmin, ymin, xmax, ymax) in `before`.

        With `cde-plus`, `abstain` answers with the doubt where there is one, and `draw` names a picture file
        in which to show where the change is. Only an unchanged earlier drawing is replaced, unless `overwrite`.
        """
        shares, doubts = self._answers(self._one_pair(before, after, box), abstain)
        ranked = sorted(zip(self.actions, shares[0].tolist(), strict=True), key=lambda entry: -entry[1])
        if draw is not None:
            files = [Path(f).expanduser().resolve() for f in (draw, before, after) if isinstance(f, str | os.PathLike)]
            if files[0] in files[1:]:
                raise CdelibError(f"{draw} is one of the two frames. Draw into another file.")
            draw_heat(as_image(before), as_image(after), self.locate(before, after, box=box), draw, overwrite=overwrite)
        doubt = {} if doubts is None else {"doubt": doubts[0] or None}
        action = (abstain and doubt["doubt"]) or ranked[0][0]
        return Prediction(action=action, probabilities=dict(ranked), **doubt)

    def embed(self, before: Any, after: Any, *, box: Any = None) -> np.ndarray:
        """The pair's representation as a vector: for CDE, the delta embedding."""
        return _each(self._one_pair(before, after, box), self._method.embed)[0]

    def predict_pairs(self, pairs: Any, *, abstain: bool = False) -> pd.DataFrame:
        """The table's rows, in order, with `predicted` and its `confidence`. It needs no `action` column.

        `cde-plus` adds `doubt`.
        """
        pairs = load_pairs(pairs)
        shares, doubts = self._answers(self._inputs(pairs), abstain)
        names = [self.actions[at] for at in shares.argmax(axis=1)]
        if abstain and doubts:
            names = [doubt or name for doubt, name in zip(doubts, names, strict=True)]
        added = {"predicted": names, "confidence": shares.max(axis=1).round(4)}
        return with_columns(pairs.table, added if doubts is None else {"doubt": doubts} | added)

    def embed_pairs(self, pairs: Any) -> np.ndarray:
        """One row of `embed` for each pair of a table."""
        return _each(self._inputs(load_pairs(pairs)), self._method.embed)

    def search(self, before: Any, after: Any, among: Any, *, count: int = 5, box: Any = None) -> pd.DataFrame:
        """The `count` rows of the table `among` whose change is most like this pair's, with their `similarity`."""
        if count < 1:
            raise CdelibError(f"count must be at least 1, not {count}.")
        pair = self._one_pair(before, after, box, needs_change=True)
        wanted, among = unit(_each(pair, self._method.embed)[0]), load_pairs(among)
        similarity = (unit(self.embed_pairs(among)) @ wanted).astype(float)
        table = with_columns(among.table, {"similarity": similarity.round(4)})
        return table.iloc[np.argsort(-similarity, kind="stable")[:count]]

    def locate(self, before: Any, after: Any, *, box: Any = None) -> np.ndarray:
        """Where the change is: from 0 to 1 for each pixel of `before`. Needs `cde-plus`."""
        method, (width, height) = self._method_with("locate_change", "Locating the change"), as_image(before).size
        region = None if box is None else box_region(parse_box(box), width, height)
        return enlarged(_each(self._one_pair(before, after, box), method.locate_change)[0], (height, width), region)

    def predict_two(self, before: Any, after: Any, *, box: Any = None) -> list[str]:
        """Two actions that both happened between the frames, in no order of time. Needs `cde-plus`."""
        method = self._method_with("action_prototypes", "Naming two actions")
        pair = self._one_pair(before, after, box, needs_change=True)
        both = best_two(_each(pair, method._embed_two_changes), self._prototypes)[0]
        return [self.actions[at] for at in both]

    def timeline(self, video: Place, *, every: float = 1.0) -> pd.DataFrame:
        """The actions in a video, with `start` and `stop` in seconds. Needs `cde-plus`.

        Frames `every` seconds apart are compared, so make that about as long as an action takes.
        """
        self._method_with("change_score", "A timeline")
        return timeline(windows(video, every), self.predict_pairs)

    def teach(self, examples: Any, *, out: Place) -> "Run":
        """A copy of the run, in the new folder `out`, that also knows the actions of a small table of pairs.

        Nothing is retrained: each new action is the mean of its examples' embeddings. Needs `cde-plus`.
        """
        self._method_with("action_prototypes", "Teaching an action")
        examples = load_pairs(examples)
        names = np.array(examples._labels("action") or [""])
        if not all(names):
            raise CdelibError("Every example needs the name of its action. Fill in the column action.")
        refuse_known_names(names.tolist(), self.actions)
        embeddings = self.embed_pairs(examples)
        if np.linalg.norm(embeddings, axis=1).min() < 0.5:
            raise CdelibError("The two frames of an example are the same, so it shows no action. Check their paths.")
        new = {name: prototype(embeddings[names == name]) for name in dict.fromkeys(names.tolist())}
        self.save(out)
        write_taught(Path(out).expanduser(), self._taught | new)
        return Run(Path(out).expanduser(), self._named_method, self._device, self._network)

    @property
    def _taught_prototypes(self) -> torch.Tensor | None:
        return torch.from_numpy(np.stack([*self._taught.values()])) if self._taught else None

    @property
    def _prototypes(self) -> np.ndarray:
        """One for each of `actions`."""
        return np.stack([*self._method.action_prototypes()[0].detach().cpu().numpy(), *self._taught.values()])

    def _method_with(self, hook: str, use: str) -> Method:
        if not self._method._has_hook(hook):
            raise CdelibError(f"{use} needs a run of cde-plus, and this one is {self.settings['method']}. Train one.")
        return self._method

    def _answers(self, inputs: PairInputs, abstain: bool) -> tuple[np.ndarray, list[str] | None]:
        """Each pair's probabilities, and its doubt if the method can have any."""
        method, doubts = self._method, {}
        if abstain and not method._has_hook("action_prototypes"):
            self._method_with("change_score", "Abstaining")
        logits = torch.from_numpy(_each(inputs, method.predict))
        if method._has_hook("change_score"):
            doubts[NO_CHANGE] = _each(inputs, method.change_score) < 0
        if method._has_hook("action_prototypes"):
            (known, least), embeddings = method.action_prototypes(), _each(inputs, method.embed)
            doubts[UNKNOWN] = (unit(embeddings) @ self._prototypes.T).max(axis=1) < least
            if (taught := self._taught_prototypes) is not None:
                logits = with_taught(logits, torch.from_numpy(embeddings), known.cpu(), taught)
        shares = logits.double().softmax(dim=1).numpy()
        return shares, np.select([*doubts.values()], [*doubts], "").tolist() if doubts else None

    def _one_pair(self, before: Any, after: Any, box: Any, *, needs_change: bool = False) -> PairInputs:
        method, backbone = self._method, self._method.backbone
        if "masks" in method.needs:
            raise CdelibError("This method needs the object's masks. Predict from a table that has them, with --pairs.")
        self._warn_of_missing_box(box is None)
        images = [as_image(before), as_image(after)]
        region = None if box is None else box_region(parse_box(box), *images[0].size)
        views = [view(image, backbone.spec.size, region, self._bilinear) for image in images]
        if needs_change and np.array_equal(views[0], views[1]):
            text = "The two frames are identical where the model looks, so the answer means nothing. Check their paths."
            warnings.warn(text, CdelibWarning, stacklevel=3)
        values = encode(backbone, views)
        return PairInputs(Activations(values, torch.tensor([[0, 1]])), None, backbone.mean.device).precomputed(method)

    def _inputs(self, pairs: Any) -> PairInputs:
        method, backbone = self._method, self._method.backbone
        # A table's boxes crop as they would in training, unless this run was told to ignore its own.
        crop = self._settings.crop or (pairs._crop and not self._record["data"]["boxes"])
        boxes = boxes_for(pairs, self._settings.model_copy(update={"crop": crop}))
        self._warn_of_missing_box(boxes is None)
        pictures = PairViews(pairs, backbone.spec.size, boxes, need_actions=False, bilinear=self._bilinear)
        masks = masks_for(type(method), pictures, backbone.grid)
        return PairInputs(activations(pictures, backbone), masks, backbone.mean.device).precomputed(method)

    def _warn_of_missing_box(self, is_missing: bool) -> None:
        if self._settings.crop and is_missing:
            text = "This model was trained on boxes around the object. Without one it sees the whole picture."
            warnings.warn(text, CdelibWarning, stacklevel=4)

    @property
    def _bilinear(self) -> bool:
        return bool(self._record.get("bilinear"))

    @property
    def _names(self) -> tuple[list[str], list[str]]:
        return self._record["actions"], self._record["objects"]


def _each(inputs: PairInputs, function: Callable[[Batch], torch.Tensor]) -> np.ndarray:
    count = len(inputs)
    chunks = np.array_split(np.arange(count), range(256, count, 256))
    return torch.cat([inputs.apply(function, chunk) for chunk in progress(chunks, "Predicting")]).numpy()
