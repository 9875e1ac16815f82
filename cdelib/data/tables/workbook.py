"""The cells of an Excel workbook, as Excel displays them."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from cdelib.data import limits
from cdelib.data.media.faults import CUT_SHORT
from cdelib.messages import CdelibError


def read_sheets(content: bytes, path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, the one that was open when the file was saved first."""
    _refuse_other_archives(content, path)
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which do not concern the cells
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = sorted(book.worksheets, key=lambda sheet: sheet is not book.active)
            return {sheet.title: _rows(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    except Exception as error:  # openpyxl lets through whatever its XML and zip readers raise
        raise CdelibError(f"Cannot read the workbook {path} ({error}). Save it again as xlsx or CSV.") from error


def _refuse_other_archives(content: bytes, path: Path) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise CdelibError(f"{path} {CUT_SHORT}") from error
    if not any(member.filename == "xl/workbook.xml" for member in members):
        raise CdelibError(
            f"{path} is not an xlsx workbook. Save a spreadsheet as xlsx or CSV; unpack a zip archive first."
        )
    unpacked = sum(member.file_size for member in members if member.filename.endswith(".xml"))
    if unpacked > limits.MAX_TABLE_BYTES:
        raise CdelibError(
            f"{path} unpacks to {unpacked / 1e6:,.0f} MB, and the limit for a table is "
            f"{limits.MAX_TABLE_BYTES / 1e6:,.0f} MB. Save the sheet as CSV, which is smaller."
        )


def _rows(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # some writers store a wrong size, which would hide rows
    rows = []
    for cells in sheet.iter_rows():
        row = [_displayed(cell.value, cell.number_format) for cell in cells]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _displayed(value: Any, number_format: str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _displayed_number(value, number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    # Excel stores a typed 0:05 as five minutes, and shows and exports it as it was typed.
    if isinstance(value, datetime.time | datetime.timedelta) and re.search(r"h]?:mm(?!:s)", number_format or "", re.I):
        return str(value).removesuffix(":00")
    return str(value)


def _displayed_number(value: float, number_format: str) -> str:
    fixed = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format)
    if fixed is None:
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    digits, decimals, percent = len(fixed[1]), len(fixed[2] or ""), fixed[3]
    width = digits + (decimals + 1 if decimals else 0) + (value < 0)
    return f"{value * (100 if percent else 1):0{width}.{decimals}f}{percent}"
