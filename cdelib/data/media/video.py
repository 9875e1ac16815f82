"""One upright frame of a local video: the nth that decodes, or the one that a player shows at a time."""

import functools
import math
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cdelib.data.media.decoding import HDR, WARNING
from cdelib.data.media.faults import FrameError
from cdelib.data.media.video_file import opened

LAST = -1

_SEEKABLE = ("mov", "matroska")  # the others lack an exact index, and are decoded from their start
_JOINABLE = ("mpeg", "ogg")  # files of these kinds are joined end to end, and their stamps then jump
_LONGEST_GAP = 10  # seconds; as for FFmpeg, a longer one in such a file is a joint
_TIME_SLACK = 1e-3  # times are written, and sometimes stored, to the millisecond
_END_SLACK = 0.5  # seconds past the end that still mean the last frame: players round a video's length
_FRAMES_COMPARED = 8
_HDR_CURVES = (16, 18)  # PQ and HLG


def read_moment(path: Path, number: int | None, seconds: float | None, label: str) -> Image.Image:
    """Frame `number` (from 0, or LAST), or else the frame that is on screen at `seconds`."""
    frame = _by_number(path, number or 0, label) if seconds is None else _at_time(path, seconds, label)
    if frame is None:
        raise FrameError(f"{label}: the video has no frame that can be decoded. Encode it again as MP4.")
    has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    image = Image.fromarray(frame.to_ndarray(format="rgba" if has_alpha else "rgb24"))
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if a * d < b * c:
            image, a, b = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
        image = image.rotate(-round(math.degrees(math.atan2(b, a))), expand=True)
    if frame.color_trc in _HDR_CURVES:
        image.info[WARNING] = HDR
    return image


def duration(path: Path, label: str) -> float:
    """The time of the last frame."""
    stamps = _stamps(path, label)
    with opened(path, label) as (container, stream):
        if stamps is not None:
            return float(int(stamps[-1]) * stream.time_base) - _origin(container, stream)
        return max((time for time, _ in _timed(container, stream)), default=0.0)


def _by_number(path: Path, number: int, label: str) -> Any:
    if number and (stamps := _stamps(path, label)) is not None:
        if number >= len(stamps):
            raise _too_few_frames(label, len(stamps))
        with opened(path, label) as (container, stream):
            frame = _sought(container, stream, int(stamps[number]))
        if frame is not None and frame.pts == stamps[number]:
            return frame
    count, frame = 0, None
    with opened(path, label) as (container, stream):
        for count, frame in enumerate(_decoded(container, stream), 1):
            if count == number + 1:
                return frame
    if 0 < count <= number:
        raise _too_few_frames(label, count)
    return frame


def _at_time(path: Path, seconds: float, label: str) -> Any:
    with opened(path, label) as (container, stream):
        origin, step, length = _origin(container, stream), _step(stream), (container.duration or 0) / 1e6
        stamp = int((origin + min(seconds, 1e8) + _TIME_SLACK) / stream.time_base)
        shown = _sought(container, stream, stamp) if container.format.name.startswith(_SEEKABLE) else None
    if shown is not None:
        since = shown.time - origin
    else:
        since = 0.0
        with opened(path, label) as (container, stream):
            for time, frame in _timed(container, stream):
                if shown is not None and time > seconds + _TIME_SLACK:  # the first also stands for any earlier time
                    return shown
                since, shown = time, frame
    if shown is not None and seconds > (end := max(since + step, length)) + _END_SLACK:
        raise FrameError(f"{label}: the video lasts only {end:.2f} s. Give an earlier time.", "bad-time")
    return shown


def _step(stream: Any) -> float:
    return 1 / float(stream.guessed_rate or stream.average_rate or 25)


def _origin(container: Any, stream: Any) -> float:
    """The stamp, in seconds, at which a player's clock shows 0: the start of the earliest stream."""
    picture = float((stream.start_time or 0) * stream.time_base)
    earliest = picture if container.start_time is None else container.start_time / 1e6
    # Sound encoders start a little early. Counting that would put every time one frame back.
    return picture if picture - earliest < max(_step(stream) - _TIME_SLACK, 0.05) else earliest


def _decoded(container: Any, stream: Any, slots: list[int] | None = None) -> Iterator[Any]:
    """The frames from here on. `slots` receives each packet's place in time."""
    import av

    started = False
    for packet in container.demux(stream):
        if slots is not None and packet.size:
            slots.append(packet.dts)
        try:
            frames = packet.decode()
        except av.FFmpegError:
            if started:
                raise
            continue  # a cut between key frames leaves packets that refer to what is gone
        started = started or bool(frames)
        yield from frames


def _timed(container: Any, stream: Any) -> Iterator[tuple[float, Any]]:
    """Every frame from the start, with its time on a player's clock."""
    kind, step, origin = container.format.name, _step(stream), _origin(container, stream)
    slots: list[int] = []
    time = -step
    for number, frame in enumerate(_decoded(container, stream, slots)):
        stamp = slots[number] if kind == "avi" and number < len(slots) else frame.pts  # AVI stores only an order
        expected, time = time + step, time + step if stamp is None else float(stamp * stream.time_base) - origin
        if number and kind.startswith(_JOINABLE) and not -2 * step < time - expected < _LONGEST_GAP:
            origin, time = origin + time - expected, expected
        yield time, frame


def _sought(container: Any, stream: Any, stamp: int) -> Any:
    """The last frame whose stamp is at most `stamp`; None where seeking does not find it."""
    import av

    # A seek can land just after the wanted frame, where frames are stored out of order.
    for seconds_early in (0, 2, 20):
        try:
            container.seek(max(stamp - int(seconds_early / stream.time_base), stream.start_time or 0), stream=stream)
        except av.FFmpegError:  # no key frame comes so early
            return None
        shown = None
        for frame in _decoded(container, stream):
            if frame.pts is None or frame.pts > stamp:
                break
            shown = frame
        if shown is not None:
            return shown
    return None


def _stamps(path: Path, label: str) -> np.ndarray | None:
    """Each frame's stamp, found without decoding them all; None where the packets do not tell the frames."""
    status = path.stat()
    with opened(path, label) as (container, stream):
        if not container.format.name.startswith(_SEEKABLE) or stream.codec_context.name == "vp8":  # hides frames
            return None
    return _packet_stamps(path, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=16)
def _packet_stamps(path: Path, size: int, modified: int) -> np.ndarray | None:
    with opened(path, str(path)) as (container, stream):
        first = [frame.pts for frame in islice(_decoded(container, stream), _FRAMES_COMPARED)]
    with opened(path, str(path)) as (container, stream):
        packets = [(p.pts, p.is_keyframe) for p in container.demux(stream) if p.size and not p.is_discard]
    if not first or None in first or any(stamp is None for stamp, _ in packets):
        return None
    stamps, keys = np.sort([stamp for stamp, _ in packets if stamp >= first[0]]), [s for s, key in packets if key]
    in_order = keys == sorted(keys) and np.diff(stamps).all() and stamps[: len(first)].tolist() == first
    return stamps if in_order else None


def _too_few_frames(label: str, count: int) -> FrameError:
    return FrameError(
        f"{label}: the video has only {count:,} frames, numbered from 0. Give an earlier frame, "
        "or leave `stop` empty for the last one.",
        "bad-time",
    )
