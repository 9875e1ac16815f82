"""The cells of a delimited text file, whatever its encoding and separator."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import chardet

from cdelib.messages import CdelibError

SEPARATORS = ",\t;|"
SAMPLE_ROWS = 100
# What spreadsheets save. Among all that chardet knows, a few accents often look most like some rare encoding.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs", "mac_roman"),
)


def encoding_of(content: bytes) -> str:
    return chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def is_unicode(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("utf-8", "utf-16", "utf-32", "ascii"))


def decode(content: bytes, encoding: str, path: Path) -> str:
    try:
        text = content.decode(encoding)
    except LookupError as error:
        raise CdelibError(f"There is no encoding {encoding!r}. Give one such as utf-8, cp1252 or gbk.") from error
    except UnicodeError as error:
        raise CdelibError(
            f"{path} is not a table in {encoding}. Give a CSV, TSV or xlsx file, and name its encoding with "
            "--encoding or save it as CSV UTF-8."
        ) from error
    text = text.rstrip("\0\x1a")  # padding, and the end mark of old DOS tools
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise CdelibError(
            f"{path} is not a table, or it is damaged (line {line} holds a NUL byte). Give a CSV, TSV or xlsx file."
        )
    if text.startswith("```"):  # copied from a chat or a README, with its fence
        text = re.sub(r"\A```.*|\n```\s*\Z", "", text)
    # Files joined end to end carry a byte-order mark at the start of each part.
    return re.sub("(?:^|(?<=\n))\ufeff+", "", text) if "\ufeff" in text else text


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
