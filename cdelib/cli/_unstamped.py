"""Knowing an unchanged output by its form, where it has no stamp: the first release wrote none."""

import csv
import io
import re
from collections.abc import Collection

import pandas as pd

from cdelib.data import table_bytes, unguard

_ADDED = ["doubt", "predicted", "confidence"]
_SCORE = r"[-+]?\d+\.\d{3}"
_REPORT_LINE = re.compile(
    "|".join(
        [
            r"Runs without a result|.+, shift \S+, profile \w+(, benchmark protocol)?(: \w+ environments?)?",
            r"Method Backbone Pixels Tuned blocks Runs"
            r"( (IID|OOD|balanced|Gap|Accuracy|Error|R²|EI|shuffled|LLI|std\.|IR))+"
            r"( minus .+ \(95%\))?",
            rf".+ \d+( \(\d+ missing\))?( not run|( ±)? {_SCORE})+( \(({_SCORE} to {_SCORE}|one pair of runs)\))?",
            r"(- )?((Accuracy|Scores) as mean|Intervention:|The runs' scenes|Against the true|.+: [\d,]+ runs? ).*\.",
            r"(--- ?)+|caption\{.+\.\}|(top|mid|bottom)rule|(begin|end)\{tab\w+\}.*|resizebox\{linewidth\}.*|",
        ]
    )
)
_REPORT_HEADER = re.compile(
    "data,fingerprint,shift,profile,protocol,method,runs,missing,backbone,image_size,tuned_blocks,selection"
    r"(,(iid|ood|gap|difference|paired)\w*)+,note"
)


def is_report(content: bytes) -> bool:
    """Whether every line is one that `report` writes, in any of its formats."""
    text = content.decode(errors="replace")
    if _REPORT_HEADER.fullmatch(text.partition("\n")[0].rstrip()):
        header, *rows = _rows(content)
        return all(len(row) == len(header) and re.fullmatch(r"([\d,]+ runs? .*)?", row[-1]) for row in rows)
    plain = re.sub(r"\*\*|[|&\\]", lambda mark: " " * (mark[0] in "|&"), text.replace(r"$\pm$", "±"))
    lines = [" ".join(line.split()) for line in plain.splitlines()]
    return "Method Backbone" in "".join(lines) and all(map(_REPORT_LINE.fullmatch, lines))


def are_predictions(content: bytes, new: pd.DataFrame, answers: Collection[str]) -> bool:
    """Whether these are the first rows of `new`, perhaps with other `answers` from another model."""
    (header, *rows), (new_header, *new_rows) = _rows(content), _rows(table_bytes(new, "csv"))
    own, both = [name for name in header if name not in _ADDED], list(zip(rows, new_rows, strict=False))
    if header[-2:] != _ADDED[-2:] or own != new_header[: len(own)] or len(rows) > len(new_rows):
        return False
    if any(len(row) != len(header) or row[: len(own)] != now[: len(own)] for row, now in both):
        return False
    if not all(cell in answers or re.fullmatch(r"[-+\d.e ]*", cell) for row in rows for cell in row[len(own) :]):
        return False
    # Another model would have other confidences too. A person corrects only the answer.
    same_model = all(row[-1] == now[-1] != "" for row, now in both)
    return not same_model or all(row[-2] == now[-2] or any(now[len(own) : -2]) for row, now in both)


def _rows(content: bytes) -> list[list[str]]:
    try:
        rows = list(csv.reader(io.StringIO(content.decode(errors="replace"), newline="")))
    except csv.Error:
        return [[]]
    return [[unguard(cell) for cell in row] for row in rows]
