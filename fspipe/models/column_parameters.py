"""Parameters that point at columns, restated for the columns that an estimator gets.

The user gives names, or positions among the features of their own table. The estimator gets a selection of those
features, in natural order of their names, some of them encoded into several columns.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml

from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.names import find_column


class ColumnParameter:
    """One way of pointing at columns."""

    keywords: tuple[str, ...] = ()  # values that point at none
    fix_if_nested = "Give that estimator as the model itself."

    def is_set(self, value: Any) -> bool:
        if isinstance(value, str):
            return value not in ("", *self.keywords)
        return value is not None and not (hasattr(value, "__len__") and len(value) == 0)

    def read(self, value: Any, names: list[str], setting: str) -> Any:
        """The value by feature name. ``names`` has the features of the user's table, in its order."""
        raise NotImplementedError

    def write(self, named: Any, features: list[str]) -> Any:
        """What ``read`` gave, by position. ``features`` has the feature behind each of the estimator's columns."""
        raise NotImplementedError


@dataclass
class EachColumn(ColumnParameter):
    """A value for each column, as a list or as a mapping that leaves the others at ``default``."""

    default: Any

    def read(self, value: Any, names: list[str], setting: str) -> dict[str, Any]:
        value = _parsed(value)
        if isinstance(value, Mapping):
            return {_feature(column, names, setting): item for column, item in value.items()}
        if len(value) != len(names):
            raise UserError(
                f"{setting} has {counted(len(value), 'value')}, but the table has {counted(len(names), 'feature')}: "
                f"{listing(names)}. Give one for each in that order, or a mapping from names to values."
            )
        return dict(zip(names, value, strict=True))

    def write(self, named: dict[str, Any], features: list[str]) -> list[Any]:
        return [named.get(name, self.default) for name in features]


@dataclass
class Monotone(EachColumn):
    """For each column, 1 if predictions rise with it, -1 if they fall, and 0 if they may do either."""

    default: Any = 0

    def read(self, value: Any, names: list[str], setting: str) -> dict[str, Any]:
        named = super().read(value, names, setting)
        if any(direction not in (-1, 0, 1) for direction in named.values()):
            raise UserError(f"{setting} takes 1 (rising), -1 (falling) or 0 (free) for each feature.")
        return {name: int(direction) for name, direction in named.items() if direction}


@dataclass
class ColumnList(ColumnParameter):
    """Some columns, as a list or a mask."""

    keywords: tuple[str, ...] = ()

    def read(self, value: Any, names: list[str], setting: str) -> set[str]:
        value = _parsed(value)
        if len(value) and all(isinstance(item, bool) for item in value):
            return {name for name, chosen in EachColumn(False).read(value, names, setting).items() if chosen}
        return {_feature(column, names, setting) for column in value}

    def write(self, named: set[str], features: list[str]) -> list[int]:
        return [j for j, name in enumerate(features) if name in named]


class Categoricals(ColumnList):
    """The columns to read as categories, besides those that are categorical already."""


@dataclass
class ColumnGroups(ColumnParameter):
    """Lists of columns, such as those that may interact."""

    keywords: tuple[str, ...] = ()

    def read(self, value: Any, names: list[str], setting: str) -> list[set[str]]:
        groups = _parsed(value)
        if not all(np.iterable(group) and not isinstance(group, str) for group in groups):
            raise UserError(
                f"{setting} should be a list of lists of features, such as [[age, income], [town]]."
            )
        return [ColumnList().read(group, names, setting) for group in groups]

    def write(self, named: list[set[str]], features: list[str]) -> list[list[int]]:
        groups = (ColumnList().write(group, features) for group in named)
        return [group for group in groups if group]


@dataclass
class Unsupported(ColumnParameter):
    """One that cannot follow its columns."""

    def read(self, value: Any, names: list[str], setting: str) -> Any:
        raise UserError(f"{setting} cannot follow its columns through a selection. Remove it.")


def _parsed(value: Any) -> Any:
    """A mapping or a list, also from the texts that libraries take: (1,-1), [0,1],[2], 0:1,2:-1 or name:a,b."""
    if isinstance(value, str):
        text = re.sub(r"^\((.*)\)$", r"\1", value.strip().removeprefix("name:"))
        try:
            value = yaml.safe_load(f"{{{text.replace(':', ': ')}}}" if ":" in text else f"[{text}]")
        except yaml.YAMLError:
            return [value]
        return value[0] if text.startswith("[[") else value
    if isinstance(value, Mapping):
        return value
    items = value if np.iterable(value) else [value]
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def _feature(column: Any, names: list[str], setting: str) -> str:
    if type(column) is not int:
        return find_column(column, names, setting)
    if 0 <= column < len(names):
        return names[column]
    if str(column) in names:  # YAML reads the name 2024 as a number
        return str(column)
    raise UserError(
        f"{setting}: there is no feature at position {column}. Positions count from 0 among the table's "
        f"{counted(len(names), 'feature')}: {listing(names)}."
    )
