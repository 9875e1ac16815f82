"""Checking data before any training."""

from typing import Any

from cdelib.data._check import check_pairs
from cdelib.data._load import load_pairs


def check(pairs: Any) -> dict[str, Any]:
    """Open every image and list the data's problems: the dictionary that `cdelib check --json` prints.

    It has the counts `pairs`, `actions` and `objects`, and `problems`, each with its `severity` ("error" or
    "warning"), `kind`, `message` and `rows`.
    """
    return check_pairs(load_pairs(pairs)).to_json()
