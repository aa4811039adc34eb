"""The config files of a study, prepared so that Hydra can compose them."""

import re
from collections.abc import Collection, Sequence
from copy import deepcopy
from importlib.resources import files
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from fspipe.config.documents import (
    CONF,
    GROUPS,
    Document,
    change_paths,
    defaults,
    literal,
    placed,
    read_document,
    select,
    without_passwords,
)
from fspipe.runtime.errors import UserError
from fspipe.runtime.yaml_limits import MAX_INCLUDES, check_size

# Hydra merges mappings. Merging the config "clear/model" first, which sets that key to null, replaces one.
CLEAR = "clear/"
# The keys that say what a section is. A section may have only one of them.
IDENTITIES = {"data": ("name", "path"), "model": ("name", "_target_")}
_GLOBAL = "_global_"


class ConfigTree:
    """A study file, and the folders that hold its config groups. The first folder with an option wins.

    Each file is read once, so editing it during a sweep changes nothing.
    """

    def __init__(self, study: Document, file: Path | None, folders: Sequence[str | Path]) -> None:
        own = deepcopy(study)
        if select(own, "hydra.searchpath") is not None:  # Hydra takes it from the primary config only
            folders = [*folders, *OmegaConf.create({"folders": own["hydra"].pop("searchpath")}).folders]
        self.folders = list(dict.fromkeys([*map(folder_at, folders), CONF]))
        self.registered_models: set[str] = set()  # options of the model group that have no file
        self._studies: dict[str, Path] = {}  # files of whole settings, from anywhere, by their config name
        self._documents: dict[Path, tuple[Document, str | None]] = {}
        file = file or Path.cwd() / "study"
        change_paths(own, lambda _, text: _relative_to(file.parent, text))
        self._documents[file] = own, None
        self.base, self.study = self._name(CONF / "config.yaml", "fspipe_defaults"), self._name(file)
        check_size(file, self._included_files, f"The defaults list of {file.name}", MAX_INCLUDES)

    def has(self, name: str) -> bool:
        return name.startswith(CLEAR) or name in self.registered_models or self._find(name) is not None

    def options(self, group: str) -> list[str]:
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def subgroups(self, group: str) -> list[str]:
        """A folder without YAML files, such as plugins/ beside a study, is no group."""
        return sorted({path.parent.name for top in self.folders for path in (top / group).glob("*/*.yaml")})

    def sets(self, key: str) -> bool:
        """Whether any file that was read has a value at a dotted key."""
        endings = [key, key.rpartition(".")[2]]  # the second is how an option of that group has it
        return any(select(document, end) for document, _ in self._documents.values() for end in endings)

    def load(self, name: str, chosen: Collection[str]) -> tuple[Document, str | None]:
        """A config and its package. ``chosen`` has the groups that the command line chooses."""
        group, _, option = name.rpartition("/")
        if name.startswith(CLEAR):
            keys = ("stages", "order", "default_model") if option == "pipeline" else (option,)
            return dict.fromkeys(keys), None
        path = self._find(name)
        if path is None:
            return {"name": option}, None
        document, package = deepcopy(self._read(path, group))
        if name in self._studies or package == _GLOBAL:
            return self._expanded(document, path, chosen), _GLOBAL
        return document, package

    def _expanded(self, document: Document, path: Path, chosen: Collection[str]) -> Document:
        """A file of whole settings, with short forms such as ``model: knn`` moved to its defaults list."""
        entries = [self._entry(entry, path) for entry in _entries(document)]
        entries = [entry for entry in entries if entry] + ([] if "_self_" in entries else ["_self_"])
        if "pipeline" in document and document["pipeline"] is None:
            document["pipeline"] = "none"
        # A heading with nothing under it reads as null, and means no change.
        for key in [key for key, value in document.items() if value is None]:
            if key in GROUPS or isinstance(defaults().get(key), dict | list):
                del document[key]
        # An experiment that fspipe ships, and a file that builds on one, replace sections whole.
        replaces = path.parent == CONF / "experiment" or "experiment" in document
        added = []
        for group in GROUPS:
            key = "stages" if group == "pipeline" and group not in document else group
            value = document.get(key)
            is_option = key == group and isinstance(value, str) and not re.search(r"\$\{|^\?\?\?$", value)
            is_whole = is_option or (replaces and value is not None)
            if group in chosen and (is_whole or any(select(value, k) for k in IDENTITIES.get(group, ()))):
                del document[key]
            elif is_whole:
                added += [] if group == "experiment" else [f"/{CLEAR}{group}@_here_"]
                added += [f"/{group}/{document.pop(key)}"] if is_option else []
        position = entries.index("_self_")
        entries[position:position] = added
        return document | {"defaults": sorted(entries, key=lambda entry: "{'override " in str(entry))}

    def _entry(self, entry: Any, path: Path) -> Any:
        """An entry of a defaults list as Hydra needs it, or None if fspipe's defaults are meant."""
        if isinstance(entry, dict):
            plugins = ("hydra/launcher", "hydra/sweeper")
            return {f"override {key}" if key in plugins else key: value for key, value in entry.items()}
        included = self._included(entry, path)
        if included == CONF / "config.yaml":
            return None
        return f"/{self._name(included)}" if included else entry

    def _included(self, entry: Any, path: Path) -> Path | None:
        """The study file that an entry names. What lies in a config group is Hydra's to find."""
        if not isinstance(entry, str) or entry == "_self_" or re.search(r"[@$]", entry):
            return None
        name = entry if entry.endswith((".yaml", ".yml")) else f"{entry}.yaml"
        beside = (path.parent / name).resolve()
        if entry.startswith("..") or (Path(name).is_absolute() and beside.is_file()):
            return beside
        is_at_top = path in self._studies.values()
        if len(Path(name.lstrip("/")).parts) > 1 or not (is_at_top or name.startswith("/")):
            return None
        found = [beside, *((folder / name.lstrip("/")).resolve() for folder in self.folders)]
        others = (other for other in found if other.is_file() and (other != path or entry != "config"))
        return next(others, beside)

    def _included_files(self, path: Path) -> list[Path]:
        self._name(path)
        found = (self._included(entry, path) for entry in _entries(self._read(path)[0]))
        return [other for other in found if other]

    def _name(self, path: Path, wanted: str | None = None) -> str:
        name = wanted or re.sub(r"\W", "_", path.stem)
        while self._studies.setdefault(name, path) != path:
            name += "_"
        return name

    def _find(self, name: str) -> Path | None:
        found = (folder / f"{name}.yaml" for folder in self.folders)
        return self._studies.get(name) or next((path for path in found if path.is_file()), None)

    def _read(self, path: Path, group: str = "") -> tuple[Document, str | None]:
        if path not in self._documents:
            document, package = read_document(path)
            package = package or (_GLOBAL if group in ("pipeline", "experiment") else None)
            key = (package or group.replace("/", ".")).removeprefix(_GLOBAL).strip(".")
            whole = without_passwords(placed(document, key))
            change_paths(whole, lambda _, text: _relative_to(path.parent, text))
            self._documents[path] = select(whole, key), package
        return self._documents[path]


def folder_at(location: str | Path) -> Path:
    """The folder of a path, or of Hydra's ``file://`` or ``pkg://``."""
    if str(location).startswith("pkg://"):
        package, _, inner = str(location).removeprefix("pkg://").replace(".", "/").partition("/")
        try:
            return Path(str(files(package) / inner))
        except ImportError as error:
            raise UserError(f"Cannot read configs from {location}: {error}. Check it is installed.") from None
    return Path(str(location).removeprefix("file://")).expanduser().resolve()


def _entries(document: Document) -> list[Any]:
    entries = document.get("defaults") or []
    return entries if isinstance(entries, list) else [entries]


def _relative_to(folder: Path, path: str) -> str:
    """Once the files are merged, nothing can tell which of them held a path."""
    if re.search(r"\$\{|://|^\?\?\?$", path):
        return path
    return literal(str(folder / Path(path).expanduser()))
