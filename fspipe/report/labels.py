"""Users' names as the labels of a figure."""

from collections.abc import Sequence
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path


def fitted(names: Sequence[str], letters: int) -> list[str]:
    """Long names often differ only at the end, so the middle goes."""
    half = letters // 2
    return [name if len(name) <= letters else f"{name[: half - 1]}…{name[-half:]}" for name in names]


@lru_cache(4096)
def width(text: str) -> float:
    """In inches."""
    return text_to_path.get_text_width_height_descent(text, font(text), False)[0] / 72


def font(text: str) -> FontProperties:
    return FontProperties(family=["DejaVu Sans"], size=9)
