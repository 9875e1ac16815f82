"""A stored run on pairs, ready to predict."""

import functools
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from cdelib import records
from cdelib._util import CdelibError, CdelibWarning, Output, progress
from cdelib.analysis import best_two, draw_heat, enlarged, prototype, sharpened, unit
from cdelib.data import NO_CHANGE, Box, Pairs, PairViews, View, ViewCache, difference, load_pairs
from cdelib.experiments._evaluation import Evaluation, evaluation
from cdelib.experiments._onnx import FromPairs, Graph
from cdelib.experiments._prediction import Place, Prediction, as_batch, ranked, read_pair, refuse_drawing_over, views_of
from cdelib.experiments._stored_run import StoredRun, with_columns
from cdelib.experiments._taught import read_taught, refuse_known_names, write_taught
from cdelib.experiments._timeline import UNKNOWN, some_frames, timeline, windows
from cdelib.methods import Batch, Method, as_model, with_taught
from cdelib.tasks import PairInputs, boxes_for, masks_for
from cdelib.training import Activations, activations, encode_any

_AT_ONCE = 32  # pairs in memory


class Run(StoredRun):
    """A finished run, from `train` or `load`. Printing it shows its report.

    `settings`, `metrics` and `predictions` are what its folder, `path`, holds; `actions` are its answers.
    """

    _on_pairs = True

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
        method = self._plain_method()
        if "masks" in method.needs:
            raise CdelibError("This method needs the object's masks, so it has no model of two frames alone.")
        if method._crops_to_change:
            raise CdelibError(
                "This method crops each pair to its change, which neither a module nor an exported file can do. "
                "Use predict_batch, or `cdelib predict`."
            )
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
        if draw is not None:
            refuse_drawing_over(draw, before, after)
        images, region = read_pair(before, after, box)
        inputs = self._in_memory([self._views(images, region)])
        (answer,) = self._predictions(inputs, abstain)
        if draw is not None:
            draw_heat(images[0], images[1], self._heat(inputs, images, region), draw, overwrite=overwrite)
        return answer

    def predict_batch(self, before: Any, after: Any, *, boxes: Any = None, abstain: bool = False) -> list[Prediction]:
        """What `predict` gives for each of many pairs. No file is written, not even to the cache.

        `before` and `after` are lists of pictures of any sizes, or stacks such as [B, H, W, 3]. `boxes` has a box
        or None for each pair.
        """
        before, after = as_batch(before, "before"), as_batch(after, "after")
        boxes = [None] * len(before) if boxes is None else list(boxes)
        if not len(before) == len(after) == len(boxes):
            sizes = f"{len(before):,} before frames, {len(after):,} after frames" + f" and {len(boxes):,} boxes" * (
                len(boxes) != len(before)
            )
            raise CdelibError(f"There are {sizes}. Give one of each for every pair.")
        answers = []
        for start in progress(range(0, len(before), _AT_ONCE), "Predicting"):
            views = []
            for at in range(start, min(start + _AT_ONCE, len(before))):
                try:
                    views.append(self._views(*read_pair(before[at], after[at], boxes[at])))
                except CdelibError as error:
                    raise CdelibError(f"The pair at index {at}: {error}") from error
            answers += self._predictions(self._in_memory(views), abstain)
        return answers

    def evaluate(self, pairs: Any, **loading: Any) -> Evaluation:
        """Score the run on a labelled table, and warn of pictures that it trained on.

        The result is a dictionary with `accuracy`, and prints as a report. `loading` goes to `load_pairs`.
        """
        pictures = self._pictures(pairs := load_pairs(pairs, **loading))
        labels = {column: pairs._labels(column) for column in ("action", "object", "group")}
        return evaluation(self, pairs.name, labels, pictures.views, self._answered(pictures, abstain=False))

    def embed(self, before: Any, after: Any, *, box: Any = None) -> np.ndarray:
        """The pair's representation as a vector: for CDE, the delta embedding."""
        return _each(self._one_pair(before, after, box), self._method.embed)[0]

    def predict_pairs(self, pairs: Any, *, abstain: bool = False) -> pd.DataFrame:
        """The table's rows, in order, with `predicted` and its `confidence`. It needs no `action` column.

        `cde-plus` adds `doubt`.
        """
        return self._answered(self._pictures(load_pairs(pairs)), abstain)

    def embed_pairs(self, pairs: Any) -> np.ndarray:
        """One row of `embed` for each pair of a table."""
        return _each(self._inputs(self._pictures(load_pairs(pairs))), self._method.embed)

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
        images, region = read_pair(before, after, box)
        return self._heat(self._in_memory([self._views(images, region)]), images, region)

    def predict_two(self, before: Any, after: Any, *, box: Any = None) -> list[str]:
        """Two actions that both happened between the frames, in no order of time. Needs `cde-plus`."""
        method = self._method_with("action_prototypes", "Naming two actions")
        pair = self._one_pair(before, after, box, needs_change=True)
        both = best_two(_each(pair, method._embed_two_changes), self._prototypes)[0]
        return [self.actions[at] for at in both]

    def timeline(
        self, video: Place, *, every: float = 1.0, box: Any = None, draw: Place | None = None, overwrite: bool = False
    ) -> pd.DataFrame:
        """The actions in a video, with `start` and `stop` in seconds. Needs `cde-plus`.

        Frames `every` seconds apart are compared, so make that about as long as an action takes. `box` is the part
        of the frames to look at, and `draw` names a picture file. `attrs["summary"]` says what was seen.
        """
        self._method_with("change_score", "A timeline")
        if picture := draw and Output(draw, "timeline --draw", overwrite=overwrite):
            refuse_drawing_over(draw, video)
            file_format = picture.format({".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".pdf": "pdf", ".svg": "svg"})
        steps = windows(video, every, box)
        found = timeline(steps, lambda rows: self._answered(self._pictures(load_pairs(rows), crop=True), abstain=False))
        if picture:
            from cdelib.analysis import timeline_picture  # matplotlib is slow to import

            picture.write(timeline_picture(found, some_frames(steps), file_format))
        return found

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

    def _predictions(self, inputs: PairInputs, abstain: bool) -> list[Prediction]:
        (shares, doubts), answers = self._answers(inputs, abstain), []
        for at, own in enumerate(shares):
            probabilities, doubt = ranked(self.actions, own), {} if doubts is None else {"doubt": doubts[at] or None}
            action = (abstain and doubt["doubt"]) or next(iter(probabilities))
            answers.append(Prediction(action=action, probabilities=probabilities, **doubt))
        return answers

    def _answered(self, pictures: PairViews, abstain: bool) -> pd.DataFrame:
        shares, doubts = self._answers(self._inputs(pictures), abstain)
        names = [self.actions[at] for at in shares.argmax(axis=1)]
        if abstain and doubts:
            names = [doubt or name for doubt, name in zip(doubts, names, strict=True)]
        added = {"predicted": names, "confidence": shares.max(axis=1).round(4)}
        return with_columns(pictures.pairs.table, added if doubts is None else {"doubt": doubts} | added)

    def _heat(self, inputs: PairInputs, images: list[Image.Image], region: Box | None) -> np.ndarray:
        heat = _each(inputs, self._method_with("locate_change", "Locating the change").locate_change)[0]
        return enlarged(sharpened(heat, *views_of(images, (224, 224), region)), images[0].size[::-1], region)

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
        views = self._views(*read_pair(before, after, box))
        if needs_change and np.array_equal(views[0], views[1]):
            text = "The two frames are identical where the model looks, so the answer means nothing. Check their paths."
            warnings.warn(text, CdelibWarning, stacklevel=3)
        return self._in_memory([views])

    def _views(self, images: list[Image.Image], region: Box | None) -> list[np.ndarray]:
        if "masks" in self._method.needs:
            raise CdelibError("This method needs the object's masks. Predict from a table that has them, with --pairs.")
        self._warn_of_missing_box(region is None)
        views = functools.partial(views_of, images, self._method.backbone.spec.size, bilinear=self._bilinear)
        return views(difference(*views(region)).region(region) if self._method._crops_to_change else region)

    def _in_memory(self, pairs: Sequence[Sequence[np.ndarray]]) -> PairInputs:
        backbone = self._method.backbone
        values = encode_any(backbone, [frame for pair in pairs for frame in pair])
        frames = Activations(values, torch.arange(len(values)).view(-1, 2))
        return PairInputs(frames, None, backbone.mean.device).precomputed(self._method)

    def _probabilities(self, samples: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        return self._answers(self._in_memory(samples), abstain=False)[0]

    def _graph(self) -> Graph:
        return FromPairs(self.model, self.actions)

    def _labelled_views(self, data: Any) -> tuple[ViewCache, Sequence[Sequence[View]], list[str]]:
        pictures = self._pictures(pairs := load_pairs(data))
        return pictures, pictures.views, pairs._labels("action") or [""] * len(pairs)

    def _pictures(self, pairs: Pairs, *, crop: bool = False) -> PairViews:
        # A table's boxes crop as they would in training, unless this run was told to ignore its own.
        crop = crop or self._settings.crop or (pairs._crop and not self._record["data"]["boxes"])
        boxes = boxes_for(pairs, self._settings.model_copy(update={"crop": crop}))
        self._warn_of_missing_box(boxes is None)
        framing = {"bilinear": self._bilinear, "crop_to_change": self._method._crops_to_change}
        return PairViews(pairs, self._method.backbone.spec.size, boxes, need_actions=False, **framing)

    def _inputs(self, pictures: PairViews) -> PairInputs:
        method, backbone = self._method, self._method.backbone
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
    if (count := len(inputs)) <= 256:  # a progress bar would cost a single pair a millisecond
        return inputs.apply(function).numpy()
    chunks = np.array_split(np.arange(count), range(256, count, 256))
    return torch.cat([inputs.apply(function, chunk) for chunk in progress(chunks, "Predicting")]).numpy()
