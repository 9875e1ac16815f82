"""Finding the frames of EPIC-KITCHENS videos: extracted, still in their tar files, or in the videos."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cdelib.data.media import tar, video_file
from cdelib.data.media.faults import FrameError
from cdelib.data.media.frames import Frame
from cdelib.data.tables.paths import names_in
from cdelib.data.tables.video_times import video_frame

_SOURCE = re.compile(r"(P\d\d_\d{2,3})(|\.tar|\.mp4)", re.IGNORECASE)
_PREFERENCE = ("", ".tar", ".mp4")  # the videos are slowest, and their frames differ slightly
_DEPTH = 6  # reaches EPIC-KITCHENS/frames_rgb_flow/rgb/train/P01/P01_01.tar
# These are named like the colour frames, but hold something else.
_OTHER_PICTURES = ("flow", "flow_frames", "object_detection_images", "masks", "hand-objects")


def find_sources(root: Path) -> dict[str, list[Path]]:
    """For each video's id, the folders and files below `root` that hold its frames, best first."""
    sources = defaultdict(list)
    for path in sorted(_walk(root, _DEPTH), key=lambda path: _PREFERENCE.index(path.suffix.lower())):
        sources[path.stem.upper()].append(path)
    return dict(sources)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    for name in names_in(folder):
        if _SOURCE.fullmatch(name):
            yield folder / name
        elif depth > 1 and name not in _OTHER_PICTURES and name[0] != "." and (folder / name).is_dir():
            yield from _walk(folder / name, depth - 1)


class FrameFinder:
    """Looks frames up without decoding them, and notes the downloads that turn out to be broken."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.sources = find_sources(root)
        self.broken: dict[Path, str] = {}

    def find(self, video: str, numbers: list[int], seconds: list[float]) -> list[Frame] | None:
        """A segment's frames, all from one source; None if no source has them all."""
        for source in self.sources.get(video, ()):
            try:
                return self._frames_in(source, numbers, seconds)
            except FrameError as error:
                if error.kind != "missing-file":
                    self.broken.setdefault(source, str(error))
            except OSError as error:
                self.broken.setdefault(source, f"Cannot read {source}: {error.strerror}.")
        return None

    def _frames_in(self, source: Path, numbers: list[int], seconds: list[float]) -> list[Frame]:
        label = source.relative_to(self._root).as_posix()
        if source.suffix.lower() == ".mp4":
            video_file.refuse_dead_video(source, str(source))
            # The frame numbers count an extraction at 60 or 50 a second, not the video's own frames.
            return [video_frame(source, label, moment) for moment in seconds]
        names = [f"frame_{number:010d}.jpg" for number in numbers]
        if source.suffix:
            for name in names:
                tar.locate(source, name)
            return [Frame(source, f"{label}#{name}", member=name) for name in names]
        if not all((source / name).is_file() for name in names):
            raise FrameError(f"{source} lacks a frame.", "missing-file")
        return [Frame(source / name, f"{label}/{name}") for name in names]
