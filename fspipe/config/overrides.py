"""Command-line overrides in Hydra's grammar, quoted where users would not think to."""

import os
import re
import shlex
from functools import cache, lru_cache
from glob import glob
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString
from hydra.errors import HydraException

from fspipe.config.documents import GROUPS, TABLE_PATHS, literal
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.yaml_limits import MAX_DEPTH

_SWEEP_FUNCTIONS = ("range(", "choice(", "interval(", "glob(", "sort(", "shuffle(", "tag(", "int(", "float(")
_ONE_NAME = (
    "path",
    "query",
    "target",
    "event",
    "exposure",
    "positive",
    "group_by",
    "time",
    "weights",
    "id",
    "sheet",
)


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


@lru_cache(4096)
def parse(override: str) -> Override:
    try:
        return _parser().parse_override(override)
    except RecursionError:
        raise UserError(f"'{override[:40]}...' nests over {MAX_DEPTH} levels deep. Flatten it.") from None
    except HydraException as error:
        raise UserError(
            f"Cannot read '{override}' ({str(error).splitlines()[0]}). "
            "Write a setting as key=value, such as data.target=Churn; put an odd name in a YAML file."
        ) from None


def quoted(override: str, sweeping: bool) -> str:
    """The override as Hydra can read it, even with brackets, accents or signs in a path or a name."""
    key, equals, value = override.partition("=")
    if equals and not _readable(override) and not value.startswith(("{", *_SWEEP_FUNCTIONS)):
        if value.startswith("[") and value.endswith("]"):
            override = f"{key}=[{_items(value[1:-1])}]"
        else:
            override = f"{key}={_items(value) if sweeping and value != ',' else quote(value)}"
    parse(override)
    return override


def several_values(override: str, advice: str) -> UserError:
    """The error for a sweep where there can be none. Its comma may belong to a list or a name."""
    key, _, value = override.partition("=")
    if key not in GROUPS and not value.startswith(_SWEEP_FUNCTIONS):
        advice += f" If the comma is part of a name, write {for_shell(f'{key}={quote(value)}')}."
        if key.removeprefix("data.") not in _ONE_NAME:
            advice += f" For a list, write {shlex.quote(f'{key}=[{value}]')}."
    return UserError(f"'{override}' has several values. {advice}")


def with_files(override: str, folder: Path) -> str:
    """``data.path=glob(*.csv)`` as a sweep over the files. Hydra's own glob knows only config groups."""
    parsed = parse(override)
    key, pattern = parsed.key_or_group, parsed.value()
    if key not in TABLE_PATHS or not isinstance(pattern, Glob):
        return override
    included, excluded = (
        {name for text in texts for name in glob(os.path.expanduser(text), root_dir=folder, recursive=True)}
        for texts in (pattern.include, pattern.exclude)
    )
    if not included - excluded:
        raise UserError(f"{key}: no file matches {listing(pattern.include)} in {folder}. Check the pattern.")
    return f"{key}={','.join(_item(literal(name)) for name in sorted(included - excluded))}"


def for_shell(text: str) -> str:
    return shlex.quote(text) if re.search(r'["$`!\\]', text) else f'"{text}"'


def _readable(override: str) -> bool:
    try:
        parse(override)
    except UserError:
        return False
    return True


def _items(text: str) -> str:
    return ",".join(_item(item.strip()) for item in text.split(","))


def _item(text: str) -> str:
    return text if text and "," not in text and _readable(f"key=[{text}]") else quote(text)


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
