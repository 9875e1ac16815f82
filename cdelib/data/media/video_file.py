"""A video as a file: its hash, whether it is whole, and opening it."""

import functools
import hashlib
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from cdelib.data import limits
from cdelib.data.media.faults import CUT_SHORT, HEAD_BYTES, FrameError, dead_download

# Containers that hold their own pictures. A playlist would make FFmpeg open other files, or the network.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,apng,h264,hevc,m4v,mxf,dv,nut,ivf,yuv4mpegpipe"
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
def opened(path: Path, label: str) -> Iterator[tuple[Any, Any]]:
    import av

    refuse_dead_video(path, label)
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options, metadata_errors="ignore") as container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise FrameError(f"{label} holds no video that can be decoded. Encode it again as MP4.")
            if stream.width * stream.height > limits.MAX_IMAGE_PIXELS:
                raise FrameError(f"{label} has frames beyond the size limit. Scale it down.", "too-large")
            yield container, stream
    except av.FFmpegError as error:
        raise FrameError(
            f"{label} is not a video, or it is damaged or truncated ({error.strerror}). "
            "Download or copy it again, or encode it as MP4."
        ) from error
