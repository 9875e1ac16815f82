"""Recognising a run's pictures in another table, also after they were renamed, resized or saved again."""

from base64 import b64decode, b64encode
from pathlib import Path

from cdelib.data.near_copies import find_originals
from cdelib.data.problems import CheckReport, FrameInfo
from cdetools.runs.records import UsedSample, read_used


def thumbnails(report: CheckReport) -> list[tuple[tuple[int, int, str], ...]]:
    """Of each row, as a run stores them."""
    stored = {frame: (i.width, i.height, b64encode(i.signature).decode()) for frame, i in report.infos.items()}
    return [tuple(stored[frame] for frame in row) for row in report.frames]


def used_with_originals(folder: Path, report: CheckReport) -> tuple[list[UsedSample], dict[str, str]]:
    """The run's samples, and the `originals` of their pictures together with the checked table's."""
    used = read_used(folder)
    stored = [
        FrameInfo(width, height, pixels, signature=b64decode(text))
        for sample in used
        for pixels, (width, height, text) in zip(sample.pixels, sample.thumbnails, strict=False)
    ]
    exact = {pixels: pixels for sample in used for pixels in sample.pixels}
    return used, exact | find_originals([*stored, *report.infos.values()])
