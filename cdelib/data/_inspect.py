"""Checking data before any training."""

from typing import Any

from cdelib.data._check import check_pairs
from cdelib.data._problems import CheckReport
from cdelib.data.images._check import check_images
from cdelib.data.images._images import Images
from cdelib.data.images._load import load_data


def check(pairs: Any) -> dict[str, Any]:
    """Open every image and list the data's problems: the dictionary that `cdelib check --json` prints.

    It has the counts `pairs`, `actions` and `objects` (for single images: `rows`, `labels` and `environments`),
    and `problems`, each with its `severity` ("error" or "warning"), `kind`, `message` and `rows`.
    """
    return report_on(pairs).to_json()


def report_on(data: Any) -> CheckReport:
    data = load_data(data)
    return check_images(data) if isinstance(data, Images) else check_pairs(data)
