"""The cells of a delimited text file, whatever its encoding and separator."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cdelib._util import CdelibError, say

SEPARATORS = ",\t;|"
SAMPLE_ROWS = 100

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LEGACY = ["cp1252", "mac_roman", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "big5", "cp949"]
_WESTERN = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœÀÁÂÃÄÅÆÇÈÉÊËÍÎÑÓÔÖØÚÜŒ€£°µ²×©®«»¿¡·–—‘’“”„…\xa0")


def decode(content: bytes, path: Path) -> str:
    encoding = _unicode_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8" or b"\0" in content:
            raise _not_text(path) from error
        text = _decode_legacy(content, path)
    text = text.rstrip("\0\x1a")  # padding, and the end mark of old DOS tools
    if "\0" in text:
        raise _not_text(path, f" (line {text.count(chr(10), 0, text.index(chr(0))) + 1} holds a NUL byte)")
    if text.startswith("```"):  # copied from a chat or a README, with its fence
        text = re.sub(r"\A```.*|\n```\s*\Z", "", text)
    # Files joined end to end carry a byte-order mark at the start of each part.
    return re.sub("(?:^|(?<=\n))\ufeff+", "", text) if "\ufeff" in text else text


def _not_text(path: Path, detail: str = "") -> CdelibError:
    return CdelibError(f"{path} is not a table, or it is damaged{detail}. Give a CSV, TSV or xlsx file.")


def _unicode_encoding(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    start = content[:200]
    for half, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if half.count(0) > 0.6 * len(half) and start.count(0) < 1.2 * len(half):
            return encoding
    return "utf-8"


def _decode_legacy(content: bytes, path: Path) -> str:
    encoding = _western_encoding(content)
    if encoding is None:
        from charset_normalizer import from_bytes

        # Only the lines with foreign bytes hold evidence; the others would drown it.
        telling = b"\n".join(islice((line for line in content.splitlines() if not line.isascii()), 2000))
        guess = from_bytes(telling, cp_isolation=_LEGACY).best()
        encoding = guess.encoding if guess else "cp1252"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise CdelibError(f"Cannot tell the encoding of {path}. Save it as CSV UTF-8.") from error
    say(f"{path.name} is not UTF-8, so it was read as {encoding}. If names look wrong, save it as CSV UTF-8.")
    return text


def _western_encoding(content: bytes) -> str | None:
    """Statistical guessers fail on a few accents among ASCII, which is the commonest case by far."""
    if re.search(rb"[\x80-\xff]{4}", content):
        return None
    foreign = bytes(byte for byte in set(content) if byte >= 0x80)
    for encoding in ("cp1252", "mac_roman"):
        if set(foreign.decode(encoding, errors="replace")) <= _WESTERN:
            return encoding
    return None


def declared_separator(text: str) -> str | None:
    """Excel's `sep=;` first line."""
    declared = re.match(r'"?sep=(.)"?[,;\t]*[\r\n]', text, re.IGNORECASE)
    return declared[1] if declared else None


def sample_rows(text: str, separator: str) -> list[list[str]]:
    try:
        return list(islice(filter(None, _reader(text[:100_000], separator)), SAMPLE_ROWS))
    except csv.Error:
        return []


def split_rows(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    """Every record, empty ones too, so that counting them gives the row numbers of a spreadsheet."""
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    row = 0
    while True:
        row += 1
        first_line = reader.line_num
        try:
            yield next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # A stray quote within one line is harmless. One that runs on would swallow the rows below.
            if reader.line_num > first_line + 1 or "expected after" not in str(error):
                raise CdelibError(
                    f'{path}, row {row}: a quote (") is never closed, or a cell is far too long. '
                    "Remove the quote or close it."
                ) from error
            yield next(_reader(lines[first_line], separator))


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
