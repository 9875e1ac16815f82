"""Users' labels in pictures: different labels never look the same."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable

from cdelib.messages import printable, say


def drawable(labels: Iterable[str], longest: int) -> dict[str, tuple[str, str]]:
    """For each label: a text of about `longest` letters at most, and the file of a font that has its letters."""
    found = {label: _with_font(printable(label)) for label in labels}
    if any(text != printable(label) for label, (text, _) in found.items()):
        _advise_a_font()
    texts = _shortened([text for text, _ in found.values()], longest)
    return {label: (text, font) for (label, (_, font)), text in zip(found.items(), texts, strict=True)}


@functools.cache  # said once
def _advise_a_font() -> None:
    say("No installed font has the letters of some labels, so pictures show their codes. Install one such as Noto.")


def _with_font(text: str) -> tuple[str, str]:
    usual = _usual_font()
    needed = set(map(ord, text))
    if text.isascii() or needed <= _letters(usual):
        return text, usual
    if font := next((font for font in _installed_fonts() if needed <= _letters(font)), None):
        return text, font
    return "".join(sign if ord(sign) in _letters(usual) else f"[{ord(sign):X}]" for sign in text), usual


def _shortened(texts: list[str], longest: int) -> list[str]:
    """Cut from the middle. Where two would then be equal, keep the place where each differs from its neighbours."""
    half, third = longest // 2, longest // 3
    short = [text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}" for text in texts]
    counts = Counter(short)
    for at, text in enumerate(texts):
        if counts[short[at]] > 1 and len(text) > longest:
            others = texts[:at] + texts[at + 1 :]
            shared = max(len(os.path.commonprefix([text, other])) for other in others)  # noqa: RUF071 (no paths)
            start = max(third, shared - third)
            short[at] = f"{text[:third]}…{text[start : start + 2 * third]}{'…' * (start + 2 * third < len(text))}"
    counts = Counter(short)
    return [text if counts[text] == 1 else f"{text} #{at + 1}" for at, text in enumerate(short)]


def _usual_font() -> str:
    import matplotlib

    return f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"


@functools.cache
def _installed_fonts() -> list[str]:
    """Plain faces first. matplotlib's own list is cached on disk, and would miss a font installed since."""
    from matplotlib.font_manager import findSystemFonts

    def rank(path: str) -> tuple[bool, bool, str]:
        name = path.lower()
        return any(style in name for style in ("bold", "italic", "oblique", "thin", "light")), "sans" not in name, name

    # Last Resort draws a box for every letter, and colour fonts have only a few fixed sizes.
    return sorted((font for font in findSystemFonts() if not re.search("(?i)lastresort|color", font)), key=rank)


@functools.cache
def _letters(font: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        face = FT2Font(font)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(face.get_charmap() if face.scalable else ())
