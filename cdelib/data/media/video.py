"""One upright frame of a local video: the nth that decodes, or the one that a player shows at a time."""

from __future__ import annotations

import functools
import hashlib
import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import Image

from cdelib.data import limits
from cdelib.data.media.faults import CUT_SHORT, HEAD_BYTES, FrameError, dead_download
from cdelib.data.media.scale import HLG, PQ, tone_mapped

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

LAST = -1

_SEEKABLE = ("mov", "matroska")  # the others lack an exact index, and are decoded from their start
_JOINABLE = ("mpeg", "ogg")  # files of these kinds are joined end to end, and their stamps then jump
_LONGEST_GAP = 10  # seconds; as for FFmpeg, a longer one in such a file is a joint
_TIME_SLACK = 1e-3  # times are written, and sometimes stored, to the millisecond
_END_SLACK = 0.5  # seconds past the end that still mean the last frame: players round a video's length
_FRAMES_COMPARED = 8
_BT709 = 1
# Containers that hold their own pictures. A playlist would make FFmpeg open other files, or the network.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,apng,h264,hevc,m4v,mxf,dv,nut,ivf,yuv4mpegpipe"
_PIECES, _PIECE_BYTES = 256, 256 * 1024
_key_lock = threading.Lock()


def read_moment(path: Path, number: int | None, seconds: float | None, label: str) -> Image.Image:
    """Frame `number` (from 0, or LAST), or else the frame that is on screen at `seconds`."""
    frame = _by_number(path, number or 0, label) if seconds is None else _at_time(path, seconds, label)
    if frame is None:
        raise FrameError(f"{label}: the video has no frame that can be decoded. Encode it again as MP4.")
    # A frame keeps its converter. One with threads would hang a forked process that frees it.
    if frame.color_trc in (PQ, HLG):
        signal = frame.to_ndarray(format="rgb48le", threads=1).astype(np.float32) / 65535
        image = Image.fromarray(tone_mapped(signal, frame.color_trc, wide_gamut=frame.color_primaries != _BT709))
    else:
        has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
        image = Image.fromarray(frame.to_ndarray(format="rgba" if has_alpha else "rgb24", threads=1))
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if a * d < b * c:
            image, a, b = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
        image = image.rotate(-round(math.degrees(math.atan2(b, a))), expand=True)
    return image


def duration(path: Path, label: str) -> float:
    """The time of the last frame."""
    stamps = _stamps(path, video_key(path))
    with _opened(path, label) as (container, stream):
        if stamps is not None:
            return float(int(stamps[-1]) * _tick(stream)) - _origin(container, stream)
        return max((time for time, _ in _timed(container, stream)), default=0.0)


def _by_number(path: Path, number: int, label: str) -> VideoFrame | None:
    stamps = _stamps(path, video_key(path)) if number else None
    if stamps is not None and number < len(stamps):
        with _opened(path, label) as (container, stream):
            frame = _sought(container, stream, int(stamps[number]))
        if frame is not None and frame.pts == stamps[number]:
            return frame
    count, frame = 0 if stamps is None else len(stamps), None
    if not 0 < count <= number:
        with _opened(path, label) as (container, stream):
            for count, frame in enumerate(_decoded(container, stream), 1):
                if count == number + 1:
                    return frame
    if 0 < count <= number:
        advice = "Give an earlier frame, or leave `stop` empty for the last one."
        raise FrameError(f"{label}: the video has only {count:,} frames, numbered from 0. {advice}", "bad-time")
    return frame


def _at_time(path: Path, seconds: float, label: str) -> VideoFrame | None:
    with _opened(path, label) as (container, stream):
        origin, step, length = _origin(container, stream), _step(stream), (container.duration or 0) / 1e6
        stamp = int((origin + min(seconds, 1e8) + _TIME_SLACK) / _tick(stream))
        shown = _sought(container, stream, stamp) if container.format.name.startswith(_SEEKABLE) else None
    if shown is not None:
        since = shown.time - origin
    else:
        since = 0.0
        with _opened(path, label) as (container, stream):
            for time, frame in _timed(container, stream):
                if shown is not None and time > seconds + _TIME_SLACK:  # the first also stands for any earlier time
                    return shown
                since, shown = time, frame
    if shown is not None and seconds > (end := max(since + step, length)) + _END_SLACK:
        raise FrameError(f"{label}: the video lasts only {end:.2f} s. Give an earlier time.", "bad-time")
    return shown


def _tick(stream: VideoStream) -> Fraction:
    return stream.time_base or Fraction(1)


def _step(stream: VideoStream) -> float:
    return 1 / float(stream.guessed_rate or stream.average_rate or 25)


def _origin(container: InputContainer, stream: VideoStream) -> float:
    """The stamp, in seconds, at which a player's clock shows 0: the start of the earliest stream."""
    picture = float((stream.start_time or 0) * _tick(stream))
    earliest = picture if container.start_time is None else container.start_time / 1e6
    # Sound encoders start a little early. Counting that would put every time one frame back.
    return picture if picture - earliest < max(_step(stream) - _TIME_SLACK, 0.05) else earliest


def _decoded(
    container: InputContainer, stream: VideoStream, slots: list[int | None] | None = None
) -> Iterator[VideoFrame]:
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


def _timed(container: InputContainer, stream: VideoStream) -> Iterator[tuple[float, VideoFrame]]:
    """Every frame from the start, with its time on a player's clock."""
    kind, step, origin = container.format.name, _step(stream), _origin(container, stream)
    slots: list[int | None] = []
    time = -step
    for number, frame in enumerate(_decoded(container, stream, slots)):
        stamp = slots[number] if kind == "avi" and number < len(slots) else frame.pts  # AVI stores only an order
        expected, time = time + step, time + step if stamp is None else float(stamp * _tick(stream)) - origin
        if number and kind.startswith(_JOINABLE) and not -2 * step < time - expected < _LONGEST_GAP:
            origin, time = origin + time - expected, expected
        yield time, frame


def _sought(container: InputContainer, stream: VideoStream, stamp: int) -> VideoFrame | None:
    """The last frame whose stamp is at most `stamp`; None where seeking does not find it."""
    import av

    # A seek can land just after the wanted frame, where frames are stored out of order.
    for seconds_early in (0, 2, 20):
        try:
            container.seek(max(stamp - int(seconds_early / _tick(stream)), stream.start_time or 0), stream=stream)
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


@functools.lru_cache(maxsize=16)
def _stamps(path: Path, content_key: str) -> np.ndarray | None:
    """Each frame's stamp, found without decoding them all; None where the packets do not tell the frames."""
    with _opened(path, str(path)) as (container, stream):
        if not container.format.name.startswith(_SEEKABLE) or stream.codec_context.name == "vp8":  # hides frames
            return None
        first = [frame.pts for frame in islice(_decoded(container, stream), _FRAMES_COMPARED)]
    with _opened(path, str(path)) as (container, stream):
        packets = [(p.pts, p.is_keyframe) for p in container.demux(stream) if p.size and not p.is_discard]
    timed = [(stamp, key) for stamp, key in packets if stamp is not None]
    if not first or first[0] is None or len(timed) < len(packets):
        return None
    stamps, keys = np.sort([stamp for stamp, _ in timed if stamp >= first[0]]), [s for s, key in timed if key]
    in_order = keys == sorted(keys) and np.diff(stamps).all() and stamps[: len(first)].tolist() == first
    return stamps if in_order else None


def video_key(path: Path) -> str:
    """A hash of the file: all of it up to 64 MiB, and beyond that its size and evenly spread pieces."""
    status = path.stat()
    with _key_lock:
        return _hash(path, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=4096)
def _hash(path: Path, size: int, modified: int) -> str:
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for piece in range(_PIECES):
            if size > _PIECES * _PIECE_BYTES:
                file.seek(piece * (size - _PIECE_BYTES) // (_PIECES - 1))
            hasher.update(file.read(_PIECE_BYTES))
    return hasher.hexdigest()


def refuse_dead_video(path: Path, label: str) -> None:
    """FFmpeg plays a truncated file as far as it goes, which would silently give a wrong last frame."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if cause := dead_download(head):
            raise FrameError(f"{label} {cause}")
        size = path.stat().st_size
        if _declared_size(file, head, size) > size:
            raise FrameError(f"{label} {CUT_SHORT}")


def _declared_size(file: BinaryIO, head: bytes, size: int) -> int:
    """The length that an MP4, Matroska or AVI file says it has; 0 where it does not say."""
    if head.startswith(b"RIFF") and head[4:8] != b"\xff\xff\xff\xff":
        return 8 + int.from_bytes(head[4:8], "little")
    if head.startswith(b"\x1a\x45\xdf\xa3") and (at := head.find(b"\x18\x53\x80\x67\x01")) > 0:
        length = head[at + 5 : at + 12]
        return 0 if length == b"\xff" * 7 else at + 12 + int.from_bytes(length, "big")
    end = 0
    while head[4:8] == b"ftyp" and end + 16 <= size:
        file.seek(end)
        length32, kind, length64 = struct.unpack(">I4sQ", file.read(16))
        box = length64 if length32 == 1 else length32
        if box < 8 or (end + box > size and kind not in (b"mdat", b"moov", b"moof")):  # a maker's trailer
            return 0
        end += box
    return end


@contextmanager
def _opened(path: Path, label: str) -> Iterator[tuple[InputContainer, VideoStream]]:
    import av

    refuse_dead_video(path, label)
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options, metadata_errors="ignore") as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise FrameError(f"{label} holds no video that can be decoded. Encode it again as MP4.")
            if stream.width * stream.height > limits.MAX_IMAGE_PIXELS:
                raise FrameError(f"{label} has frames beyond the size limit. Scale it down.", "too-large")
            stream.codec_context.thread_count = 1  # a forked process would wait for threads that it does not have
            yield container, stream
    except av.FFmpegError as error:
        raise FrameError(
            f"{label} is not a video, or it is damaged or truncated ({error.strerror}). "
            "Download or copy it again, or encode it as MP4."
        ) from error
