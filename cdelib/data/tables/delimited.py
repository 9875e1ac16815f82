"""The cells of a delimited text file, whatever its encoding and separator."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import chardet

from cdelib.messages import CdelibError, listed

# What spreadsheets save. Among all that chardet knows, a few accents often look most like some rare encoding.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs", "mac_roman"),
)


def encoding_of(content: bytes) -> str:
    if not re.search(rb"\0|^\xef\xbb\xbf", content) and content.decode("utf-8", "ignore").encode() == content:
        return "utf-8"  # a control character would make chardet doubt it
    return chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def text_of(content: bytes, encoding: str | None, path: Path) -> str:
    """Unicode is known by its bytes. Any other encoding must be named, since a few words fit several."""
    text = decode(content, used := encoding or encoding_of(content), path)
    if not encoding and not codecs.lookup(used).name.startswith(("utf", "ascii")):
        words = sorted({word for word in re.findall(r"[^\s,;|/]+", text[:1_000_000]) if not word.isascii()}, key=len)
        raise CdelibError(
            f"{path} is not UTF-8. As {used.lower()} it gives {listed(words)}. If that is right, add --encoding "
            f"{used.lower()} (in Python, encoding=). Otherwise name the right one, or save the table as CSV UTF-8."
        )
    return text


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


def split_rows(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    """Every record, empty ones too, so that counting them gives the row numbers of a spreadsheet."""
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for row in count(1):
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
            yield next(csv.reader([lines[first_line]], delimiter=separator, skipinitialspace=True))
