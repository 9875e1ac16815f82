"""Finding one photo under two names, after it was saved again or resized."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from cdelib.data.media.frames import Frame
from cdelib.data.problems import CheckReport, FrameInfo, NearCopy, Problem, Use
from cdelib.messages import counted, listed

_SIDE, _COLOUR_SIDE = 32, 8
# In levels of 255. The largest difference decides, since the mean would miss a small object that moved.
_BRIGHTNESS, _COLOUR, _LEAST_CONTRAST = 5, 6, 16
_NEIGHBOURS = 8  # compared with each picture, so that a fixed camera does not make the work quadratic


def signature(image: Image.Image) -> bytes:
    """A thumbnail: the brightness, and then the two colour planes more coarsely."""
    small = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=8).convert("YCbCr")
    brightness, *colours = small.split()
    return brightness.tobytes() + b"".join(plane.reduce(_SIDE // _COLOUR_SIDE).tobytes() for plane in colours)


def find_near_copies(used: Sequence[tuple[int, Frame]], infos: Mapping[Frame, FrameInfo]) -> list[NearCopy]:
    """`used` has each row's number with each of its frames. Pictures with the very same pixels count as one."""
    positions = {row: at for at, row in enumerate(dict.fromkeys(row for row, _ in used))}
    uses: dict[FrameInfo, list[Use]] = {}
    for row, frame in used:
        if frame in infos:
            uses.setdefault(infos[frame], []).append(Use(positions[row], row, frame.label))
    # Tiny and featureless pictures are alike without being copies.
    pictures = [p for p in uses if min(p.width, p.height) >= _SIDE and np.ptp(_planes(p)[0]) >= _LEAST_CONTRAST]
    found = ((uses[one], uses[other]) for one, other in _candidates(pictures) if _are_alike(one, other))
    # A row's own two frames are meant to be alike.
    return [(one, other) for one, other in found if not {use.row for use in one} & {use.row for use in other}]


def near_copy_problems(copies: list[NearCopy], groups: Sequence[str] | None) -> Iterator[Problem]:
    """Within a group, look-alikes are expected: one trial often starts as the last one ended."""
    for one, other in copies:
        if not groups or len(names := {groups[use.position] for use in one + other}) > 1 or "" in names:
            yield Problem(
                "near-copies",
                f"{one[0].label} and {other[0].label} are near copies, like one photo saved again or resized. "
                "Keep one, or give their rows one group, so that a split cannot part them.",
                tuple(sorted({use.row for use in one + other})),
            )


def near_copies_across(report: CheckReport, parts: Sequence[str]) -> list[str]:
    """A warning, if near copies lie in training and in a validation or test set. `parts` has each row's part."""
    found = []
    for copy in report.near_copies:
        for one, other in (copy, copy[::-1]):
            trained = [use for use in one if parts[use.position] == "train"]
            held_out = [use for use in other if parts[use.position] in ("val", "iid", "ood", "test")]
            if trained and held_out:
                found.append(" and ".join(f"{use.label} (row {use.row})" for use in (trained[0], held_out[0])))
                break
    if not found:
        return []
    return [
        f"Near copies lie in training and in a validation or test set, which flatters the accuracy "
        f"({counted(len(found), 'case')}): {listed(found, 3)}. Keep one of each, or give their rows one group."
    ]


def _planes(info: FrameInfo) -> tuple[np.ndarray, np.ndarray]:
    values = np.frombuffer(info.signature, np.uint8).astype(np.int16)
    return values[: _SIDE**2].reshape(_SIDE, _SIDE), values[_SIDE**2 :]


def _coarse(plane: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(plane.reshape(side, _SIDE // side, side, -1).mean(axis=(1, 3)))


def _candidates(pictures: list[FrameInfo]) -> list[tuple[FrameInfo, FrameInfo]]:
    if len(pictures) < 2:
        return []
    from scipy.spatial import KDTree

    points = np.stack([_coarse(_planes(info)[0], 8).ravel() for info in pictures])
    nearest = KDTree(points).query(points, _NEIGHBOURS + 1, p=np.inf, distance_upper_bound=_BRIGHTNESS)[1]
    rows, columns = np.nonzero(nearest < len(pictures))
    links = {(min(link), max(link)) for link in zip(rows, nearest[rows, columns], strict=True)}
    return [(pictures[one], pictures[other]) for one, other in sorted(links) if one != other]


def _are_alike(one: FrameInfo, other: FrameInfo) -> bool:
    brightness, colour = (first - second for first, second in zip(_planes(one), _planes(other), strict=True))
    limit = _BRIGHTNESS
    if (one.width, one.height) != (other.width, other.height):  # resizing blurs
        brightness = _coarse(brightness, _SIDE // 2)
    elif min(one.width, one.height) >= 6 * _SIDE:  # compression's noise averages out over so many pixels
        limit = 3
    return bool(np.abs(brightness).max() <= limit and np.abs(colour).max() <= _COLOUR)
