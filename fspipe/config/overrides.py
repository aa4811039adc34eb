"""Command-line overrides in Hydra's grammar, quoted where users would not think to."""

from functools import cache

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from fspipe.config.documents import GROUPS
from fspipe.runtime.errors import UserError

_SWEEP_FUNCTIONS = ("range(", "choice(", "interval(", "glob(", "sort(", "shuffle(", "tag(", "int(", "float(")


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def parse(override: str) -> Override:
    try:
        return _parser().parse_override(override)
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
            override = f"{key}={_items(value) if sweeping and value != ',' else _quote(value)}"
    parse(override)
    return override


def as_list_hint(override: str) -> str:
    """A further sentence for a message about an override with several values, if a list may have been meant."""
    key, _, value = override.partition("=")
    return "" if key in GROUPS else f" For a list, write {key}=[{value}]."


def _readable(override: str) -> bool:
    try:
        parse(override)
    except UserError:
        return False
    return True


def _items(text: str) -> str:
    items = (item.strip() for item in text.split(","))
    return ",".join(item if item and _readable(f"key=[{item}]") else _quote(item) for item in items)


def _quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
