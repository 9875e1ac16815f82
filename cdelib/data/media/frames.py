"""Where one picture is, and reading it from there."""

import functools
import hashlib
import re
import stat
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from cdelib.data import limits
from cdelib.data.media import video
from cdelib.data.media.decoding import decode_image, to_rgb
from cdelib.data.media.faults import HEAD_BYTES, FrameError, dead_download
from cdelib.files import atomic_write, cache_folder, digest
from cdelib.messages import CdelibError

_index_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Frame:
    """An image file, a `member` of a tar file, or a moment of a video. Equality ignores the label."""

    path: Path
    label: str = field(compare=False)  # as the user wrote it
    member: str | None = None
    number: int | None = None  # of a video's frame, from 0; -1 is the last
    seconds: float | None = None
    white: float | None = None  # the value that the user stated to be white

    @property
    def in_video(self) -> bool:
        return self.number is not None or self.seconds is not None


def content_key(frame: Frame) -> str:
    """A name for the frame's stored bytes, found without decoding them. It survives moving the file."""
    with _file_faults(frame):
        if frame.in_video:
            return digest(video.video_key(frame.path), frame.number, frame.seconds)
        key = hashlib.sha256(_content(frame)).hexdigest()[:32]
    return digest(key, frame.white) if frame.white else key


def read_frame(frame: Frame) -> Image.Image:
    """The picture, upright and in RGB."""
    stored = read_stored(frame)
    try:
        return to_rgb(stored)
    except ValueError as error:
        raise FrameError(f"{frame.label} {error}", "scale") from error


def read_stored(frame: Frame) -> Image.Image:
    """The picture, upright, with the palette, depth and alpha that it was stored with."""
    with _file_faults(frame):
        if frame.in_video:
            return video.read_moment(frame.path, frame.number, frame.seconds, frame.label)
        return decode_image(_content(frame), frame.label, frame.white)


def _content(frame: Frame) -> bytes:
    start, size = locate_member(frame.path, frame.member) if frame.member else (0, frame.path.stat().st_size)
    if size > limits.MAX_IMAGE_BYTES:
        limit = f"{limits.MAX_IMAGE_BYTES / 1e9:g} GB"
        raise FrameError(f"{frame.label} is larger than the limit of {limit}. Scale it down.", "too-large")
    with frame.path.open("rb") as file:
        file.seek(start)
        return file.read(size)


@contextmanager
def _file_faults(frame: Frame) -> Iterator[None]:
    try:
        if not stat.S_ISREG(frame.path.stat().st_mode):  # reading a pipe or a device might never end
            raise FrameError(f"{frame.label} is a folder or a device, not a file. Give the file's own path.")
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FrameError(_why_missing(frame), "missing-file") from error
    except UnicodeEncodeError as error:
        raise FrameError(f"This locale cannot spell the name {frame.label!a}. Set PYTHONUTF8=1.") from error
    except OSError as error:
        cause = error.strerror or error
        raise FrameError(f"Cannot read {frame.label}: {cause}. Check the file and its permissions.") from error


def _why_missing(frame: Frame) -> str:
    if re.match(r"[a-z][a-z0-9+]+://", frame.label, re.IGNORECASE) and not frame.label.startswith("file:"):
        return f"{frame.label} is a web address, and only local files are read. Download it and give its path."
    if frame.path.is_symlink():
        return f"{frame.label} is a link to a file that does not exist. Fetch that file, or mend the link."
    where = "" if str(frame.path) == frame.label else f" (looked for {frame.path})"
    return f"{frame.label} does not exist{where}. Correct the path."


def locate_member(path: Path, member: str) -> tuple[int, int]:
    """The offset and size of a member's bytes in a tar file, so that it can be read in place."""
    status = path.stat()
    with _index_lock:
        names, places = _tar_index(path, status.st_size, status.st_mtime_ns)
    name = _encoded(member)
    at = int(np.searchsorted(names, name))
    if at < len(names) and names[at] == name:
        return int(places[at, 0]), int(places[at, 1])
    raise FrameError(f"{path} is truncated or the wrong archive: it lacks {member}. Download it again.", "missing-file")


def _encoded(name: str) -> bytes:
    return name.removeprefix("./").encode(errors="surrogateescape")


@functools.lru_cache(maxsize=8)
def _tar_index(path: Path, size: int, modified: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorted names and their (offset, size). Listing a large archive takes long, so the list is cached."""
    stored = cache_folder() / "tar-indexes" / f"{digest(str(path), size, modified)}.npz"
    # However a stored index is damaged, the remedy is to list the archive again.
    with suppress(Exception), stored.open("rb") as file, np.load(file, allow_pickle=False) as index:
        return index["names"], index["places"]
    members = sorted(dict(_members(path, size)).items())
    names = np.array([name for name, _ in members], dtype=bytes)
    places = np.array([place for _, place in members], dtype=np.int64)
    with suppress(CdelibError), atomic_write(stored) as scratch, scratch.open("wb") as out:
        np.savez(out, names=names, places=places)
    return names, places


def _members(path: Path, size: int) -> Iterator[tuple[bytes, tuple[int, int]]]:
    with path.open("rb") as file:
        if cause := dead_download(file.read(HEAD_BYTES)):
            raise FrameError(f"{path} {cause}")
        file.seek(0)
        try:
            archive = tarfile.TarFile(fileobj=file)
        except tarfile.TarError as error:
            raise FrameError(f"{path} is not a plain tar file. Download it again, or unpack it.") from error
        with archive, suppress(tarfile.ReadError):  # what precedes the cut of a truncated archive is sound
            for member in archive:
                if member.isfile() and member.offset_data + member.size <= size:
                    yield _encoded(member.name), (member.offset_data, member.size)
