"""Digests of the code that a result depends on."""

import hashlib
import os
import platform
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.machinery import all_suffixes
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

import psutil

from fspipe.runtime.registry import loaded_plugins

_CODE = tuple(suffix for suffix in all_suffixes() if suffix != ".pyc")


class Sources:
    """Installed libraries are known by their versions, and all other code by its text.

    Which of the user's own modules a result needs is seen only once it is computed, since a function may import
    one as it runs. So those are not in the key: an entry lists them, and is checked against them when it is read.
    """

    def __init__(self) -> None:
        self._plugins = loaded_plugins()
        self._digests: dict[str, str] = {}
        self._local: dict[
            str, bool
        ] = {}  # of each imported package; looking at all takes tens of milliseconds
        self._runs_own_code = False
        self._noted = {"fspipe", *sys.builtin_module_names, *self._plugins}

    def __getstate__(self) -> dict[str, object]:
        return vars(Sources()) | {"_runs_own_code": self._runs_own_code}  # a worker reads its own files

    def packages(self) -> dict[str, str]:
        """Name -> digest, of fspipe and of the plugins that were given as modules."""
        modules = ["fspipe", *(name for name, file in self._plugins.items() if file is None)]
        return {name: self.digest(name) for name in sorted(map(_package_of, modules))}

    @cached_property
    def common(self) -> str:
        """What is in every key: Python, the libraries, fspipe and the plugins, which may change any stage."""
        files = sorted(file[1] for file in self._plugins.values() if file)
        installed = [self.digest(name) for name in _installed_plugins()]
        return _hash(repr([sys.version, platform.machine(), _libraries(), self.packages(), installed, files]))

    def note(self, module: str) -> None:
        """Record that a setting refers to code in this module. Raises for a notebook or a script."""
        package = _package_of(module)
        if package not in self._noted:
            if package == "__main__" or not _locations(package):
                raise LookupError(f"{module} has no source")
            self._runs_own_code |= _is_local(package)
            self._noted.add(package)

    def imported(self) -> dict[str, str]:
        """Name -> digest of the user's own packages that are imported by now, if the study could have run any."""
        if not (self._runs_own_code or self._plugins or _installed_plugins()):
            return {}
        names = set(map(_package_of, list(sys.modules))) - {"__main__", "__mp_main__"}
        self._local |= {name: _is_local(name) for name in names - self._local.keys()}
        return {name: self.digest(name) for name in names if self._local[name]}

    def digest(self, package: str) -> str:
        """If it was edited while this process ran, the code in memory is unknown, and the digest matches no other."""
        if package not in self._digests:
            self._digests[package] = f"edited {uuid4().hex}"
            files = [file for location in _locations(package) for file in _code_files(location)]
            with suppress(OSError):
                if all(file.stat().st_mtime <= _started() for file in files):
                    texts = [(file.name, hashlib.sha256(file.read_bytes()).digest()) for file in files]
                    self._digests[package] = _hash(repr(texts))
        return self._digests[package]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _package_of(module: str) -> str:
    return module.partition(".")[0]


@cache
def _installed_plugins() -> list[str]:
    return sorted(_package_of(entry.module) for entry in entry_points(group="fspipe.plugins"))


def _libraries() -> list[tuple[str, float]]:
    """Each one's name and version, and when it was installed, as one version may be built twice."""
    folders = {found for folder in sys.path for found in Path(folder).glob("*.*-info")}
    libraries = sorted((folder.name, folder.stat().st_mtime) for folder in folders)
    if any(installed > _started() for _, installed in libraries):  # the old one may still be in memory
        libraries.append((f"{platform.node()} {os.getpid()}", _started()))
    return libraries


def _locations(package: str) -> list[Path]:
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):  # made at run time
        return []
    if spec and spec.submodule_search_locations:
        return [Path(location) for location in spec.submodule_search_locations]
    return [Path(str(spec.origin))] if spec and spec.has_location else []


def _is_local(package: str) -> bool:
    """Whether it lies outside Python itself and the folders that installers manage."""
    homes = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(not any(map(location.is_relative_to, homes)) for location in _locations(package))


def _code_files(location: Path) -> Iterator[Path]:
    if not location.is_dir():
        yield location
    for folder, below, files in os.walk(location, followlinks=True):
        below[:] = sorted(name for name in below if name.isidentifier() and name != "__pycache__")
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(_CODE))


@cache
def _started() -> float:
    return psutil.Process().create_time() + 1  # the system rounds it down, by up to a second
