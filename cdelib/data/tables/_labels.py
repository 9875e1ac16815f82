"""Labels as text: what is the same label, and what only looks alike."""

import re
import unicodedata

SPLITS = {
    "train": ("train", "training", "trn"),
    "val": ("val", "valid", "validation", "validate", "dev", "development"),
    "iid": ("iid", "id", "iidtest", "testiid", "idtest", "testid", "indistribution"),
    "ood": ("ood", "oodtest", "testood", "outofdistribution"),
    "test": ("test", "testing", "holdout"),
}
_SPLIT_OF = {spelling: split for split, spellings in SPLITS.items() for spelling in spellings}
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"


def stripped(cell: str) -> str:
    return cell.strip().strip(_INVISIBLE).strip()


def label(cell: str) -> str:
    return unicodedata.normalize("NFC", stripped(cell))


def split_label(cell: str) -> str:
    """One of SPLITS, or the cell's own text if it is none of them."""
    return _SPLIT_OF.get(re.sub(r"[\W_]+", "", cell).casefold(), label(cell))


def comparable_label(name: str) -> str:
    """Equal for labels that differ only by case or spaces, or by a closing stop or full-width letters."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(rf"[\s{_INVISIBLE}]+|(?<=\w)\.$", "", plain)


def name_key(name: str) -> str:
    """Equal for `Turn On`, `turn-on` and `turn_on`."""
    return re.sub(r"[_-]", "", comparable_label(name))
