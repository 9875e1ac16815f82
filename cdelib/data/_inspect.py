"""Checking data before any training."""

import warnings
from dataclasses import replace
from typing import Any

from cdelib._util import CdelibError, CdelibWarning
from cdelib.data._check import check_pairs
from cdelib.data._problems import CheckReport, Problem
from cdelib.data.images._images import Images
from cdelib.data.images._load import load_data
from cdelib.data.images._table import ImageTable
from cdelib.data.tables._notes import notes_of
from cdelib.data.tables._photos import unlisted_photos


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
        report, table = data._inspect(), data._table
    elif isinstance(data, Images):
        raise CdelibError(f"{data.name} is built in, so it has no table to check. A run's inputs.png shows it.")
    else:
        report, table = replace(check_pairs(data), unlisted=unlisted_photos(data)), data.table
    return replace(report, warnings=[*(Problem(*note) for note in notes_of(table)), *report.warnings])
