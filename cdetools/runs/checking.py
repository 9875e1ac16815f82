"""Checking data before any training."""

import warnings
from dataclasses import replace
from typing import Any

from cdelib.acia.samples import Images
from cdelib.data.check import check_pairs
from cdelib.data.problems import CheckReport, Problem, notes_of
from cdelib.messages import CdelibError, CdelibWarning
from cdetools.runs.images.load import load_data
from cdetools.runs.images.table import ImageTable
from cdetools.runs.photos import unlisted_photos


def check(pairs: Any) -> dict[str, Any]:
    """Open every image and list the data's problems: the dictionary that `cdelib check --json` prints.

    It has the counts `pairs`, `actions` and `objects` (for single images: `rows`, `labels` and `environments`),
    and `problems`, each with its `severity` ("error" or "warning"), `kind`, `message` and `rows`.
    `unlisted` names any photos in the table's folder that it lacks.
    """
    return report_on(pairs).to_json()


def report_on(data: Any, **loading: Any) -> CheckReport:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CdelibWarning)  # the report lists them
        data = load_data(data, **loading)
    if isinstance(data, ImageTable):
        report, table = data.inspect(), data.table
    elif isinstance(data, Images):
        raise CdelibError(f"{data.name} is built in, so it has no table to check. A run's inputs.png shows it.")
    else:
        report, table = replace(check_pairs(data), unlisted=unlisted_photos(data)), data.table
    return replace(report, warnings=[*(Problem(*note) for note in notes_of(table)), *report.warnings])
