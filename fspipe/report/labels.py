"""Users' names as the labels of a figure: short enough to fit, distinct, and in a font that has their letters."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from unicodedata import east_asian_width

from matplotlib.font_manager import FontProperties, findfont, findSystemFonts
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path


def fitted(names: Sequence[str], letters: int) -> list[str]:
    """Each name on at most two lines of this many letters. A longer one keeps its start and what tells it apart."""
    names = ["".join(letter if letter.isprintable() else " " for letter in name) for name in names]
    labels = []
    for name in names:
        room = letters * 3 // 5 if any(east_asian_width(letter) == "W" for letter in name) else letters
        head, tail = name[: room - 1], name[-room:]
        if len(name) > 2 * room:
            similar = {other for other in names if other.startswith(head) and other.endswith(tail)} - {name}
            if similar:
                differs_at = next(
                    at for at in count() if not any(other[: at + 1] == name[: at + 1] for other in similar)
                )
                tail = name[differs_at - room // 2 :][: room - 1] + "…"
            name = f"{head}…\n{tail}"
        elif len(name) > room:
            breaks = [at for at in range(len(name) - room, room + 1) if name[at - 1] in " _-./"]
            at = max(breaks, default=room)
            name = f"{name[:at]}\n{name[at:]}"
        labels.append(name)
    return labels


@lru_cache(4096)
def width(text: str) -> float:
    """In inches."""
    sizes = (text_to_path.get_text_width_height_descent(line, font(text), False) for line in text.split("\n"))
    return max(size[0] for size in sizes) / 72


def font(text: str) -> FontProperties:
    file = None if text.isascii() else _font_file(frozenset(text) - {"\n"})
    return FontProperties(family=["DejaVu Sans"], size=9, fname=file)


@lru_cache(4096)
def _font_file(letters: frozenset[str]) -> str | None:
    """The first font with all these letters. Matplotlib's own list lacks those installed after its first use."""
    default = findfont(FontProperties(family=["DejaVu Sans"]))
    if letters <= _letters_of(default):
        return None
    return next((file for file in _system_fonts() if letters <= _letters_of(file)), None)


@lru_cache(1)
def _system_fonts() -> list[str]:
    files = [file for file in findSystemFonts() if "LastResort" not in file]  # that one draws boxes
    return sorted(files, key=lambda file: ("Bold" in file, "Sans" not in file, file))


@lru_cache(16)
def _letters_of(file: str) -> frozenset[str]:
    with suppress(OSError, RuntimeError):  # FreeType cannot read every font
        return frozenset(map(chr, FT2Font(file).get_charmap()))
    return frozenset()
