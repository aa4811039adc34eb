"""Reading YAML: the user's study file, and the presets that ship in conf/."""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fspipe.runtime.errors import UserError, suggest

Document = dict[str, Any]
GROUPS = ("experiment", "data", "pipeline", "model")

_PATHS = ("data.path", "data.test_path", "data.join.path")
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def read_document(path: Path, including: tuple[Path, ...] = ()) -> Document:
    """A YAML file as a mapping. Its ``defaults`` list becomes plain keys, but for Hydra's own entries."""
    if not path.is_file():
        nearby = [other.name for other in path.parent.glob("*.y*ml")]
        raise UserError(
            f"There is no file '{path}'. " + (suggest(path.name, nearby) if nearby else "Check the path.")
        )
    if path in including:
        raise UserError(f"{path.name} includes itself through its defaults list. Remove that entry.")
    try:
        with path.open(encoding="utf-8-sig") as stream:
            document = OmegaConf.to_container(OmegaConf.load(stream))
    except (yaml.YAMLError, OmegaConfBaseException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path.name} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise UserError(f"{path.name} should hold settings such as 'data: {{path: table.csv, target: y}}'.")
    return _expand_defaults({str(key): value for key, value in document.items()}, path, including)


def _expand_defaults(document: Document, path: Path, including: tuple[Path, ...]) -> Document:
    below: Document = {}
    entries = document.pop("defaults", None) or []
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, dict):
            for key, choice in entry.items():
                group = str(key).removeprefix("override ").lstrip("/")
                if group.startswith("hydra/"):
                    below.setdefault("defaults", {})[group] = choice
                elif group in GROUPS:
                    below = merged(
                        below, {group: preset(group, choice) if group in ("data", "model") else choice}
                    )
                else:
                    raise UserError(f"{path.name}: defaults has no group '{group}'. {suggest(group, GROUPS)}")
        elif entry != "_self_" and (
            entry != "config" or (path.stem != "config" and path.with_name("config.yaml").exists())
        ):
            other = path.parent / (entry if str(entry).endswith((".yaml", ".yml")) else f"{entry}.yaml")
            below = merged(below, _included(other.resolve(), (*including, path)))
    return merged(below, document)


def _included(path: Path, including: tuple[Path, ...]) -> Document:
    """Its paths are relative to its own folder, which nothing can tell once the files are merged."""

    def anchored(key: str, value: Any) -> Any:
        return value if "${" in str(value) else literal(str(path.parent / Path(str(value)).expanduser()))

    document = read_document(path, including)
    change_paths(document, anchored)
    return document


def change_paths(document: Document, change: Callable[[str, Any], Any]) -> None:
    """Replace each setting that names a file with ``change(key, value)``."""
    plugins = document.get("plugins")
    if isinstance(plugins, str | list):
        document["plugins"] = [
            change("plugins", item) if str(item).endswith(".py") else item
            for item in ([plugins] if isinstance(plugins, str) else plugins)
        ]
    for key in _PATHS:
        change_at(document, key, partial(change, key))


def change_at(document: Document, key: str, change: Callable[[Any], Any]) -> None:
    """Replace the setting at a dotted key with ``change(value)``, if it is set."""
    *parents, last = key.split(".")
    node: Any = document
    for parent in parents:
        node = node.get(parent) if isinstance(node, dict) else None
    if isinstance(node, dict) and node.get(last) is not None:
        node[last] = change(node[last])


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def preset(group: str, name: Any) -> Document:
    """One option of a config group. A model that has no file may still be a plugin's."""
    name = "none" if name is None and group == "pipeline" else name
    if name in options(group):
        return merged(shipped(f"{group}/{name}"), {})
    if group == "model":
        return {"name": name}
    hint = (
        f" For a file, use data.path={name} with data.target." if group == "data" and "." in str(name) else ""
    )
    raise UserError(f"{group}: there is no '{name}'.{hint} {suggest(name, options(group))}")


@cache
def shipped(name: str) -> Document:
    return read_document(CONF / f"{name}.yaml")


def defaults() -> Document:
    """Every setting at its default, before any pipeline is chosen."""
    return {key: value for key, value in shipped("config").items() if key != "pipeline"}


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


def to_yaml(settings: Document) -> str:
    """YAML that reads back as exactly these values."""
    return OmegaConf.to_yaml(OmegaConf.create(literal(settings)))
