"""YAML files as plain mappings, and the paths and passwords in them."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from functools import cache
from io import StringIO
from pathlib import Path, PurePath
from typing import Any

import yaml
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fspipe.runtime.errors import UserError, suggest
from fspipe.runtime.yaml_limits import MAX_BYTES, MAX_DEPTH, check_size, nested_values
from fspipe.tracking.credentials import defer_password, hide_password

Document = dict[str, Any]
GROUPS = ("experiment", "data", "pipeline", "model")
TABLE_PATHS = ("data.path", "data.test_path", "data.join.path")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def read_document(path: Path) -> tuple[Document, str | None]:
    """A YAML file as a mapping, and the package that its ``# @package`` header names."""
    if not path.is_file():
        nearby = [other.name for other in path.parent.glob("*.y*ml")]
        raise UserError(
            f"There is no file '{path}'. " + (suggest(path.name, nearby) if nearby else "Check the path.")
        )
    if path.stat().st_size > MAX_BYTES:
        raise UserError(
            f"{path.name} has more than {MAX_BYTES:,} bytes. Shorten lists of columns with globs."
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
        check_size(yaml.compose(text, yaml.SafeLoader), nested_values, path.name)
        document = OmegaConf.to_container(OmegaConf.load(StringIO(text)))
    except RecursionError:
        raise UserError(f"{path.name} nests over {MAX_DEPTH} levels deep. Flatten it.") from None
    except (yaml.YAMLError, OmegaConfBaseException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path.name} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise UserError(f"{path.name} should hold settings such as 'data: {{path: table.csv, target: y}}'.")
    header = re.match(r"\s*#\s*@package +(\S+)", text)
    return {str(key): value for key, value in document.items()}, header[1] if header else None


def as_document(config: Mapping[str, Any]) -> Document:
    """A mapping from Python as the plain values that a YAML file would hold."""
    if isinstance(config, DictConfig):  # it may refer to the rest of the caller's own config
        return literal(OmegaConf.to_container(config, resolve=True))
    check_size(config, nested_values, "The config")

    def plain(value: Any, key: str) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, Mapping):
            return {name: plain(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
        if isinstance(value, list | tuple | ListConfig):
            return [plain(item, key) for item in value]
        if isinstance(value, PurePath | date):
            return literal(str(value))
        if isinstance(value, str | int | float | None):
            return value
        raise UserError(
            f"{key}: a config cannot hold a {type(value).__name__}, since it is stored as YAML. Name an estimator "
            "as {'_target_': 'module.Class', ...}, and give a table as data=."
        )

    return plain(config, "")


def change_paths(document: Document, change: Callable[[str, str], str]) -> None:
    """Replace each path or URL of a table, and each path of a plugin, with ``change(key, path)``."""

    def changed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: changed(key, item) for name, item in value.items()}
        if isinstance(value, list):
            return [changed(key, item) for item in value]
        is_module = key == "plugins" and not str(value).endswith(".py")
        return value if value is None or is_module else change(key, str(value))

    for key in (*TABLE_PATHS, "plugins"):
        parent, _, last = key.rpartition(".")
        section = select(document, parent)
        if isinstance(section, dict) and last in section:
            section[last] = changed(key, section[last])


def without_passwords(value: Any, key: str = "") -> Any:
    """The value at a dotted key with the passwords of its URLs masked, since Hydra writes configs to disk."""
    if isinstance(value, dict):
        return {name: without_passwords(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list):
        return [without_passwords(item, key) for item in value]
    # Nothing could restore a password in these before it is used.
    if not isinstance(value, str) or re.match(r"(model|stages|data\.query)\b", key):
        return value
    return defer_password(value) if re.match(r"hydra\b", key) else hide_password(value)


def select(document: Any, key: str) -> Any:
    """The value at a dotted key, or None."""
    for part in filter(None, key.split(".")):
        document = document.get(part) if isinstance(document, dict) else None
    return document


def placed(value: Any, key: str) -> Any:
    """A mapping that has the value at a dotted key."""
    for part in filter(None, reversed(key.split("."))):
        value = {part: value}
    return value


def options(group: str) -> list[str]:
    """The shipped options of a config group."""
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def preset(group: str, name: str) -> Document:
    """One shipped option of a config group."""
    if name not in options(group):
        raise UserError(f"{group}: there is no '{name}'. {suggest(name, options(group))}")
    return read_document(CONF / group / f"{name}.yaml")[0]


@cache
def defaults() -> Document:
    """Every setting at its default, before any pipeline is chosen."""
    document, _ = read_document(CONF / "config.yaml")
    return {key: value for key, value in document.items() if key not in ("defaults", "hydra")}


def merged(base: Any, over: Any) -> Any:
    """A copy of ``base`` with ``over`` laid on it. Mappings merge, in order; anything else replaces."""
    if not isinstance(over, dict):
        return over
    base = base if isinstance(base, dict) else {}
    return {
        key: merged(base.get(key), over[key]) if key in over else merged({}, base[key]) for key in base | over
    }


def literal(value: Any) -> Any:
    """Escape text, such as a path or a column's name, so that OmegaConf does not interpolate it."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    # A backslash just before it would otherwise escape the escape.
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def to_yaml(settings: Document | list[Any]) -> str:
    """YAML that reads back as exactly these values."""
    return OmegaConf.to_yaml(OmegaConf.create(literal(settings)))
