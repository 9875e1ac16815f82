"""The file of detection scores that `score_epic` leaves in an EPIC-KITCHENS folder."""

from dataclasses import dataclass, field
from pathlib import Path

from cdelib._util import CdelibError, read_json, write_json

SCORES_VERSION = 1  # raise it whenever the prompt or the score's definition changes


@dataclass
class Scores:
    model: str
    weights: str  # a digest, so that the scores of two models are never mixed
    pairs: dict[str, tuple[float, float]] = field(default_factory=dict)  # narration id: (before, after)


def scores_path(folder: Path) -> Path:
    return folder / "grounding-scores.json"


def read_scores(folder: Path) -> Scores | None:
    path = scores_path(folder)
    if not path.exists():
        return None
    stored = read_json(path)
    remedy = "Move it away and run `cdelib score-epic` again."
    try:
        if stored["version"] != SCORES_VERSION:
            raise CdelibError(
                f"{path} has scores of version {stored['version']}, and this cdelib reads version "
                f"{SCORES_VERSION}. {remedy}"
            )
        pairs = {name: (float(before), float(after)) for name, (before, after) in stored["scores"].items()}
        return Scores(stored["model"], stored["weights"], pairs)
    except CdelibError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise CdelibError(f"{path} is not a file of scores that cdelib wrote. {remedy}") from error


def write_scores(folder: Path, scores: Scores) -> None:
    content = {"version": SCORES_VERSION, "model": scores.model, "weights": scores.weights}
    write_json(scores_path(folder), {**content, "scores": scores.pairs})
