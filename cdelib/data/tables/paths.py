"""Finding the file that a table means, although the table was written on another system."""

import os
import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote

from cdelib.messages import CdelibError


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class PathFinder:
    """Resolves the paths of one table against its root. It remembers what it has looked up."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._found: dict[str, Path] = {}
        self._shortened: dict[Path, str] = {}  # for a file that a tail found, the whole path
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, written: str) -> Path:
        """The file, or where it should have been."""
        if written not in self._found:
            self._found[written] = self._search(written.replace("\0", "\ufffd"))
        return self._found[written]

    def _search(self, written: str) -> Path:
        if _exists(exact := self._root / written):
            return exact
        # Our own tables write the bytes of a name that is not UTF-8 as \udce9.
        text = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), written)
        text = text.strip('"').replace("\\", "/")  # Windows' "Copy as path" adds the quotes
        if text.startswith("file://"):
            text = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(text.removeprefix("file://")).replace("\0", ""))
        plain = exact if text == written else self._root / text
        if text.startswith("~/"):
            plain = Path.home() / text[2:]
        if found := self._respelt(plain):
            return found
        if served := re.search(r"/\?d=([^&]+)", text):  # Label Studio's address for a local file
            text = "/" + unquote(served[1]).replace("\0", "")
        # Label Studio puts eight hex digits before an uploaded file's name.
        original = re.sub(r".*\bupload/\d+/[0-9a-f]{8}-", "", text)
        # Another computer's absolute path: its tail may lie under the root. If its folder is here, the file is missing.
        foreign = re.match(r"[A-Za-z]:/|~?/", text) and (len(plain.parts) < 3 or served or not _exists(plain.parent))
        parts = [part for part in text.split("/") if part]
        tails = ["/".join(parts[start:]) for start in range(len(parts))] if foreign or original != text else []
        for tail in tails + [original] * (original != text):
            if found := self._respelt(self._root / tail):
                if tail != tails[0] and _folded(other := self._shortened.setdefault(found, text)) != _folded(text):
                    raise CdelibError(
                        f"{other} and {text} would both be read as {found}. Give the folder that holds both as "
                        "--root, or write the paths as they are on this computer."
                    )
                return found
        return plain if original == text else self._root / original

    def _respelt(self, path: Path) -> Path | None:
        """The existing path that differs only as Windows and macOS allow: by case and by Unicode form."""
        if _exists(path):
            return path
        if not path.name or len(path.parts) > 100:
            return None
        matches = self._listing(path.parent).get(_folded(path.name), [])
        if len(matches) > 1:
            wanted = unicodedata.normalize("NFC", path.name)
            matches = [match for match in matches if unicodedata.normalize("NFC", match.name) == wanted]
        return matches[0] if len(matches) == 1 else None

    def _listing(self, written: Path) -> dict[str, list[Path]]:
        """What a folder holds, by folded name. The folder's own path may need respelling too."""
        if written not in self._listings:
            listing = self._listings[written] = {}
            if folder := self._respelt(written):
                for name in names_in(folder):
                    listing.setdefault(_folded(name), []).append(folder / name)
        return self._listings[written]


def names_in(folder: Path, *, needed: bool = False) -> list[str]:
    """The sorted names in a folder; none where it is missing, or unreadable and not `needed`."""
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError as error:
        if needed and isinstance(error, PermissionError):
            raise CdelibError(f"Cannot read the folder {folder}: {error.strerror}. Check its permissions.") from error
        return []


def _exists(path: Path) -> bool:
    return os.path.lexists(path)  # unlike Path.exists, this never raises on a name that is too long
