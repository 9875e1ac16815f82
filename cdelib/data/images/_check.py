"""Checking a table of single images before any training."""

from collections import Counter

from cdelib._util import CdelibError
from cdelib.data._problems import CheckReport
from cdelib.data.images._images import Images
from cdelib.data.images._table import ImageTable


def check_images(images: Images) -> CheckReport:
    if not isinstance(images, ImageTable):
        raise CdelibError(f"{images.name} is built in, so it has no table to check. A run's inputs.png shows it.")
    infos, errors = images._inspect()
    labels, places, groups = (
        dict(sorted(Counter(filter(None, images._column(name))).items())) for name in ("label", "environment", "group")
    )
    nouns = ("row", "label", "environment")
    return CheckReport(
        images.name, len(images._table), labels, places, len(groups), errors, images._warnings(), infos, nouns
    )
