"""The paper's filter for EPIC-KITCHENS: how sure Grounding DINO is that a frame shows the object."""

import hashlib
import time
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from cdelib.data.load import existing_folder
from cdelib.data.media.faults import FrameError
from cdelib.data.media.frames import read_frame
from cdelib.data.public.epic import PAPER_MIN_SCORE, Scores, read_scores, scores_path, unfiltered_epic, write_scores
from cdelib.messages import CdelibError, CdelibWarning, counted, progress, say

DEFAULT_MODEL = "IDEA-Research/grounding-dino-base"
SECONDS_BETWEEN_SAVES = 30


def score_epic(
    folder: str | PathLike[str],
    *,
    root: str | PathLike[str] | None = None,
    model: str | PathLike[str] = DEFAULT_MODEL,
    device: str | None = None,
) -> Path:
    """Score both frames of every pair that has no score yet, and return the file that holds the scores."""
    place = existing_folder(folder, "EPIC-KITCHENS folder")
    pairs = unfiltered_epic(place, None if root is None else existing_folder(root, "root"))
    stored = read_scores(place)
    detector = Detector(str(model), device)
    scores = stored or Scores(Path(model).name if Path(model).is_dir() else str(model), detector.weights)
    if scores.weights != detector.weights:
        raise CdelibError(
            f"{scores_path(place)} holds the scores of other weights ({scores.model}). "
            "Go on with that model, or move the file away to start again."
        )
    write_scores(place, scores)  # a read-only folder should fail now, not after an hour's work
    names = pairs.table["narration_id"].tolist()
    segments = zip(names, pairs.table["object"], pairs.before, pairs.after, strict=True)
    faults = []
    saved_at = time.monotonic()
    try:
        for name, noun, *frames in progress([s for s in segments if s[0] not in scores.pairs], "Scoring pairs"):
            try:
                scores.pairs[name] = detector.score(*map(read_frame, frames), noun=noun)
            except FrameError as error:
                faults.append(str(error))
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                write_scores(place, scores)
                saved_at = time.monotonic()
    finally:
        write_scores(place, scores)
    if faults:
        message = f"{counted(len(faults), 'pair')} could not be scored. Mend them and run this again. {faults[0]}"
        warnings.warn(message, CdelibWarning, stacklevel=2)
    passing = sum(min(scores.pairs[name]) > PAPER_MIN_SCORE for name in names if name in scores.pairs)
    say(f"{passing:,} of {counted(len(names), 'pair')} score above {PAPER_MIN_SCORE} in both frames.")
    return scores_path(place)


def prompt_for(noun: str) -> str:
    """The class list puts the head noun first (board:chopping). The model expects lower case and a stop."""
    head, *modifiers = noun.lower().split(":")
    return " ".join([*modifiers, head]) + "."


class Detector:
    def __init__(self, model: str, device: str | None) -> None:
        import torch

        self._processor, self._network = _load(model)
        hasher = hashlib.sha256()
        for _, tensor in sorted(self._network.state_dict().items()):
            hasher.update(tensor.contiguous().numpy().tobytes())
        self.weights = hasher.hexdigest()[:32]
        if device in (None, "auto"):
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self._network.to(device).eval()
        except (AssertionError, RuntimeError) as error:  # torch asserts that it was built with CUDA
            raise CdelibError(f"Cannot use the device {device!r} ({error}). Choose cpu or cuda.") from error

    def score(self, before: Image.Image, after: Image.Image, *, noun: str) -> tuple[float, float]:
        """The confidence of the best detection of `noun` in each frame."""
        import torch

        inputs = self._processor(images=[before, after], text=[prompt_for(noun)] * 2, return_tensors="pt")
        with torch.inference_mode():
            logits = self._network(**inputs.to(self._network.device)).logits  # [frame, query, text token]
        first, second = logits.sigmoid().amax(dim=(1, 2)).tolist()
        return round(first, 5), round(second, 5)


def _load(model: str) -> tuple[Any, Any]:
    import torch

    try:
        from transformers import AutoProcessor, GroundingDinoForObjectDetection
    except ImportError as error:
        raise CdelibError("Scoring needs transformers. Run `pip install 'cdelib[transformers]'`.") from error
    remedy = (
        f"On a machine with a network, run `hf download {DEFAULT_MODEL} --local-dir FOLDER`, "
        "and give that folder as the model."
    )
    if model.startswith(("/", ".")) and not Path(model).is_dir():
        raise CdelibError(f"There is no folder {model} with Grounding DINO's weights. {remedy}")
    try:
        network, loading = GroundingDinoForObjectDetection.from_pretrained(
            model, use_safetensors=True, output_loading_info=True
        )
        processor = AutoProcessor.from_pretrained(model, trust_remote_code=False)
    except Exception as error:  # the hub's client, safetensors and transformers share no error class
        cause = str(error).strip().partition("\n")[0]
        raise CdelibError(f"Cannot load Grounding DINO from {model}: {cause} {remedy}") from error
    if missing := sorted(loading["missing_keys"]):  # transformers would fill these with random numbers
        raise CdelibError(f"{model} lacks {counted(len(missing), 'weight')}, such as {missing[0]}. {remedy}")
    return processor, network.to(torch.float32)
