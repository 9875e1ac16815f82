"""What a check of the data found, for people and for programs."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from cdelib.data.media.frames import Frame
from cdelib.messages import CdelibError, CdelibWarning, counted, listed, printable, rows_named

SHOWN_OF_A_KIND = 10


@dataclass(frozen=True, slots=True)
class FrameInfo:
    width: int
    height: int
    pixels: str  # a digest of the decoded RGB pixels
    warning: str = ""  # the end of a sentence about the picture
    signature: bytes = field(default=b"", repr=False)  # alike for near copies


class Use(NamedTuple):
    """A picture in one row of a table."""

    position: int
    row: int
    label: str


NearCopy = tuple[list[Use], list[Use]]


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    rows: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{rows_named(self.rows)}: {self.message}" if self.rows else self.message


@dataclass(frozen=True)
class CheckReport:
    name: str
    pairs: int
    actions: dict[str, int]
    objects: dict[str, int]
    groups: int
    errors: list[Problem]
    warnings: list[Problem]
    infos: dict[Frame, FrameInfo] = field(repr=False)
    nouns: tuple[str, str, str] = ("pair", "action", "object")  # what the three counts are of
    near_copies: list[NearCopy] = field(default_factory=list, repr=False)
    unlisted: list[str] = field(default_factory=list, repr=False)  # photos beside the table that it lacks

    @property
    def copy_links(self) -> list[list[int]]:
        """For each near copy, the positions of the rows that show either picture."""
        return [[use.position for use in one + other] for one, other in self.near_copies]

    def to_json(self) -> dict[str, Any]:
        problems = [
            {
                "severity": severity,
                "kind": problem.kind,
                "message": problem.message,
                "rows": list(problem.rows),
            }
            for severity, found in (("error", self.errors), ("warning", self.warnings))
            for problem in found
        ]
        return {
            "name": self.name,
            f"{self.nouns[0]}s": self.pairs,
            "images": len({info.pixels for info in self.infos.values()}),
            f"{self.nouns[1]}s": self.actions,
            f"{self.nouns[2]}s": self.objects,
            "groups": self.groups,
            "problems": problems,
            **({"unlisted": self.unlisted} if self.unlisted else {}),
        }

    def text(self) -> str:
        groups = f" in {counted(self.groups, 'group')}" if self.groups else ""
        lines = [f"{printable(self.name)}: {counted(self.pairs, self.nouns[0])}{groups}"]
        for noun, counts in zip(self.nouns[1:], (self.actions, self.objects), strict=True):
            if counts:
                each = [f"{name} ({count:,})" for name, count in counts.items()]
                lines.append(f"{counted(len(counts), noun)}: {listed(each, 30)}")
        for noun, found in (("error", self.errors), ("warning", self.warnings)):
            if found:
                lines += ["", f"{counted(len(found), noun)}:", *problem_lines(found)]
        if not self.errors and not self.warnings:
            lines.append("No problems found.")
        if self.unlisted:
            lacking = f"{counted(len(self.unlisted), 'photo')} in its folder: {listed(self.unlisted, 4)}"
            lines += ["", f"The table lacks {lacking}. `cdelib pairs FOLDER --append` adds those that form pairs."]
        return "\n".join(lines)

    def raise_errors(self) -> None:
        if self.errors:
            heading = f"The data {self.name!r} has {counted(len(self.errors), 'error')}:"
            raise CdelibError("\n".join([heading, *problem_lines(self.errors)]))

    def warn(self) -> None:
        if self.warnings:
            lines = [f"The data {self.name!r} may need a look:", *problem_lines(self.warnings)]
            warnings.warn("\n".join(lines), CdelibWarning, stacklevel=2)


def problem_lines(problems: list[Problem]) -> list[str]:
    """A few of each kind, so that a thousand missing files do not hide the one other problem."""
    lines = []
    for kind in Counter(problem.kind for problem in problems):
        alike = [problem for problem in problems if problem.kind == kind]
        lines += [printable(f"  {problem}") for problem in alike[:SHOWN_OF_A_KIND]]
        if rest := alike[SHOWN_OF_A_KIND:]:
            rows = sorted({row for problem in rest for row in problem.rows})
            lines.append(f"  {len(rest):,} more like this, in {rows_named(rows)}. `cdelib check --json` lists all.")
    return lines


def add_note(table: pd.DataFrame, kind: str, message: str, *, warn: bool = True) -> None:
    table.attrs["notes"] = [*notes_of(table), (kind, message)]
    if warn:
        warnings.warn(message, CdelibWarning, stacklevel=2)


def notes_of(table: pd.DataFrame) -> list[tuple[str, str]]:
    return list(table.attrs.get("notes", ()))
