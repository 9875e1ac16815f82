"""One upright frame of a local video, by its number or its time."""

import functools
import hashlib
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from cdelib.data import _limits
from cdelib.data.media._downloads import CUT_SHORT, HEAD_BYTES, dead_download
from cdelib.data.media._frame_error import FrameError

LAST = -1

# Containers that hold their own pictures. A playlist would make FFmpeg open other files, or the network.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,apng,h264,hevc,m4v,mxf,dv,nut,ivf,yuv4mpegpipe"
_SEEKABLE = ("mov", "matroska")  # the others lack an exact index, and are decoded from their start
_TIME_SLACK = 1e-3  # times are written, and sometimes stored, to the millisecond
_END_SLACK = 0.5  # seconds past the end that still mean the last frame: players round a video's length
_PIECES, _PIECE_BYTES = 256, 256 * 1024
_key_lock = threading.Lock()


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


def read_moment(path: Path, number: int | None, seconds: float | None, label: str) -> Image.Image:
    """Frame `number` (from 0, or LAST), or else the frame that is on screen at `seconds`."""
    with _opened(path, label) as (container, stream):
        seekable = container.format.name.startswith(_SEEKABLE)
        if seconds is not None:
            frame = _at_time(container, stream, seconds, seekable, label)
        elif seekable and number:
            status = path.stat()
            stamps = _time_stamps(path, status.st_size, status.st_mtime_ns)
            if not len(stamps) or number >= len(stamps):
                raise _too_few_frames(label, len(stamps))
            frame = _shown_at(container, stream, int(stamps[number]), seekable)
        else:
            frame = _by_counting(container, stream, number or 0, label)
        if frame is None:
            raise FrameError(f"{label}: the video has no frame that can be decoded. Encode it again as MP4.")
        image = Image.fromarray(frame.to_ndarray(format="rgb24"))
        return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def duration(path: Path, label: str) -> float:
    """The seconds from the first frame to the last."""
    refuse_dead_video(path, label)
    with _opened(path, label) as (container, stream):
        packets = [packet.pts for packet in container.demux(stream) if packet.size]
        if None in packets or container.format.name == "avi":
            return max(0, len(packets) - 1) / float(stream.guessed_rate or stream.average_rate or 25)
        return float((max(packets, default=0) - min(packets, default=0)) * stream.time_base)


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
def _opened(path: Path, label: str) -> Iterator[tuple[Any, Any]]:
    import av

    refuse_dead_video(path, label)
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options, metadata_errors="ignore") as container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise FrameError(f"{label} holds no video that can be decoded. Encode it again as MP4.")
            if stream.width * stream.height > _limits.MAX_IMAGE_PIXELS:
                raise FrameError(f"{label} has frames beyond the size limit. Scale it down.", "too-large")
            yield container, stream
    except av.FFmpegError as error:
        raise FrameError(
            f"{label} is not a video, or it is damaged or truncated ({error.strerror}). "
            "Download or copy it again, or encode it as MP4."
        ) from error


@functools.lru_cache(maxsize=16)
def _time_stamps(path: Path, size: int, modified: int) -> np.ndarray:
    """When each frame is shown. Phones vary their frame rate, so a frame's number does not tell its time."""
    with _opened(path, str(path)) as (container, stream):
        packets = container.demux(stream)
        shown = (packet.pts for packet in packets if packet.pts is not None and not packet.is_discard)
        return np.sort(np.fromiter(shown, dtype=np.int64))


def _shown_at(container: Any, stream: Any, stamp: int, seekable: bool) -> Any:
    """The last frame whose time stamp is at most `stamp`."""
    # A seek can land just after the wanted frame, where frames are stored out of order.
    for seconds_early in (0, 2, 20, 200) if seekable else (None,):
        if seconds_early is not None:
            target = stamp - int(seconds_early / stream.time_base)
            container.seek(max(target, stream.start_time or 0), stream=stream)
        shown = None
        for frame in container.decode(stream):
            if frame.pts is None or frame.pts > stamp:
                break
            shown = frame
        if shown is not None:
            return shown
    return None


def _at_time(container: Any, stream: Any, seconds: float, seekable: bool, label: str) -> Any:
    rate = float(stream.guessed_rate or stream.average_rate or 25)
    if not seekable and (stream.start_time is None or container.format.name == "avi"):
        number = int((seconds + _TIME_SLACK) * rate)  # these formats keep no true time stamps
        return _by_counting(container, stream, number, label, overshoot=1 + int(_END_SLACK * rate))
    start = stream.start_time or 0
    stamp = start + int(min(seconds + _TIME_SLACK, 1e8) / stream.time_base)
    frame = _shown_at(container, stream, stamp, seekable)
    if frame is not None:
        end = float((frame.pts - start) * stream.time_base) + 1 / rate
        end = max(end, (container.duration or 0) / 1e6)
        if seconds > end + _END_SLACK:
            raise FrameError(f"{label}: the video lasts only {end:.2f} s. Give an earlier time.", "bad-time")
    return frame


def _by_counting(container: Any, stream: Any, number: int, label: str, overshoot: int = 0) -> Any:
    count, frame = 0, None
    for count, frame in enumerate(container.decode(stream), 1):
        if count == number + 1:
            return frame
    if count and number >= count + overshoot:
        raise _too_few_frames(label, count)
    return frame


def _too_few_frames(label: str, count: int) -> FrameError:
    return FrameError(
        f"{label}: the video has only {count:,} frames, numbered from 0. Give an earlier frame, "
        "or leave `stop` empty for the last one.",
        "bad-time",
    )
