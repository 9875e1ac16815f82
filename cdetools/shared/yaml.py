"""The one way that cdelib reads YAML: as version 1.2, where `no` and `2:00:00` are text and no key may repeat."""

from pathlib import Path

from ruamel.yaml import YAML, MappingNode, SafeConstructor, ScalarNode, YAMLError
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from cdelib.data.tables.delimited import decode, encoding_of
from cdelib.messages import CdelibError

_MOST_BYTES = 1_000_000


class _CoreSchema(VersionedResolver):
    """ruamel.yaml alone would take `2024-01-31` for a date and `2024_01` for a number. In YAML 1.2 they are text."""

    processing_version = (1, 2)

    def resolve(self, kind: type, value: str, implicit: tuple[bool, bool]) -> Tag:
        tag = super().resolve(kind, value, implicit)
        if kind is ScalarNode and ("_" in value or str(tag).endswith((":timestamp", ":value"))):
            return self.DEFAULT_SCALAR_TAG
        return tag


class _UniqueKeys(Composer):
    """ruamel.yaml's own check passes over a mapping that merges another with `<<`."""

    def compose_mapping_node(self, anchor: str | None) -> MappingNode:
        node = super().compose_mapping_node(anchor)
        names = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in names[:at]:
                raise ComposerError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
        return node


class Text(str):
    """Text that knows where it was written, for messages."""

    place: str

    def __new__(cls, text: str, place: str = "") -> "Text":
        scalar = super().__new__(cls, text)
        scalar.place = place
        return scalar


def typed_text(path: Path) -> str:
    """A small file that a person wrote, in any form of Unicode and with any line ends."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise CdelibError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > _MOST_BYTES:
        raise CdelibError(f"{path} is larger than 1 MB, the limit for such a file. Check the path.")
    if not (encoding := encoding_of(content)).lower().startswith(("utf", "ascii")):  # a few words fit several others
        raise CdelibError(f"{path} is not Unicode text. Save it as UTF-8.")
    return decode(content, encoding, path).replace("\r\n", "\n").replace("\r", "\n")


def parse_yaml(text: str, source: object, *, only_text: bool = False) -> object:
    """The value of `text`. With `only_text`, every scalar but null is `Text`, so that a name such as 007 stays."""

    class Constructor(SafeConstructor):
        def construct_text(self, node: ScalarNode) -> Text:
            return Text(self.construct_scalar(node), f"{source}, line {node.start_mark.line + 1}")

    for kind in ("str", "int", "float", "bool") if only_text else ():
        Constructor.add_constructor(f"tag:yaml.org,2002:{kind}", Constructor.construct_text)
    reader = YAML(typ="safe", pure=True)
    reader.Resolver, reader.Composer, reader.Constructor = _CoreSchema, _UniqueKeys, Constructor
    try:
        return reader.load(text)
    except (YAMLError, ValueError, TypeError, KeyError, RecursionError) as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        raise CdelibError(f"{source}{f', line {mark.line + 1}' if mark else ''}: {cause}. Correct the YAML.") from error
