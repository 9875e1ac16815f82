"""A finished scene's record: its rows of the table, and a checksum of each of its images."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cdelib._util import atomic_write

Row = dict[str, Any]
SUBFOLDERS = ("images", "masks", "records")


def _record_path(folder: Path, number: int) -> Path:
    return folder / "records" / f"{number:06}.json"


def save_scene(folder: Path, number: int, rows: list[Row], files: Mapping[str, bytes]) -> None:
    """The record is written last, so a scene that has one is complete."""
    checksums = {name: [len(content), zlib.crc32(content)] for name, content in files.items()}
    record = json.dumps({"rows": rows, "files": checksums}).encode()
    for path, content in [
        *((folder / name, c) for name, c in files.items()),
        (_record_path(folder, number), record),
    ]:
        with atomic_write(path) as scratch:
            scratch.write_bytes(content)


def finished_rows(folder: Path, number: int, verify_checksums: bool) -> list[Row] | None:
    """The scene's rows, or None if any of its files is missing or damaged.

    Unless `verify_checksums`, an image of the right length that is no newer than its record is trusted unread.
    """
    path = _record_path(folder, number)
    try:
        record, written = json.loads(path.read_bytes()), path.stat().st_mtime_ns
        for name, (length, checksum) in record["files"].items():
            status = os.stat(f"{folder}/{name}")  # noqa: PTH116 (a Path for each file doubles the time)
            if status.st_size != length:
                return None
            if (verify_checksums or status.st_mtime_ns > written) and zlib.crc32(
                (folder / name).read_bytes()
            ) != checksum:
                return None
        return record["rows"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
