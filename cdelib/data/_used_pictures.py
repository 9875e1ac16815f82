"""Which pictures a run had, and in which part, so that they are known again under any name."""

from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from cdelib import records
from cdelib._util import read_json
from cdelib.data.tables._table import read_table

_FORMAT = 1


class UsedSample(NamedTuple):
    """A pair, or a single image. Of a run without `pictures.json`, only the names are known."""

    part: str  # empty if the split left it out
    names: tuple[str, ...]
    pixels: tuple[str, ...] = ()  # digests of the whole pictures
    views: tuple[str, ...] = ()  # the cache's keys for them as the model saw them
    box: tuple[float, ...] | None = None


def write_used(folder: Path, samples: list[UsedSample]) -> None:
    records.write_records(folder / records.PICTURES, _FORMAT, "samples", samples)


def read_used(folder: Path) -> list[UsedSample]:
    checksums, path = records.read_checksums(folder), folder / records.PICTURES
    if records.PICTURES not in checksums:
        records.verify(folder, [records.PREDICTIONS], checksums)
        table = read_table(folder / records.PREDICTIONS, encoding="utf-8")
        names = table[["image"] if "image" in table else ["before", "after"]].itertuples(index=False, name=None)
        return [UsedSample(*sample) for sample in zip(table["split"], names, strict=True)]
    records.refuse_other_format(content := read_json(path), _FORMAT, path, ("samples",))
    records.verify(folder, [records.PICTURES], checksums)
    try:
        return TypeAdapter(list[UsedSample]).validate_python(content["samples"])
    except ValidationError as error:
        raise records.damaged(path, "it does not list pictures") from error
