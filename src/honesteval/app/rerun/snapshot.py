"""The user's own source behind a config: kept in the run folder, and imported from there again."""

import ast
import functools
import hashlib
import importlib.util
import sys
import sysconfig
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from typing import Any

from honesteval._utils.files import file_sha256
from honesteval.core.errors import warn
from honesteval.core.format import damaged, inside

FOLDER = "snapshot"
LIMIT = 10_000_000  # bytes
_NAMING_CODE = ("_target_", "step", "function", "collate")
# A file may be edited while a sweep goes on with the module as it was imported.
_AS_FIRST_SEEN: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()


def keep(folder: Path, config: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the source, once the model and the data are built. Returns what to record of it."""
    modules = _reached(named_code(config))
    size = sum(len(source) for _, source in modules.values())
    if size > LIMIT:
        reason = f"the source takes {size:,} bytes, and the limit is {LIMIT:,}"
        warn(f"no snapshot was kept: {reason}. This run can be rerun only with --current-code.")
        return {"files": [], "limit_bytes": LIMIT, "reason": reason}
    files = []
    for name, (spec, source) in sorted(modules.items()):
        is_package = spec.submodule_search_locations is not None
        file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        (folder / FOLDER / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / FOLDER / file).write_bytes(source)
        sha256 = hashlib.sha256(source).hexdigest()
        files.append({"module": name, "file": file, "origin": spec.origin, "sha256": sha256})
    return {"files": files, "limit_bytes": LIMIT, "reason": None}


def named_code(node: Any, key: Any = None) -> list[str]:
    """The dotted names in a config that are not of an installed library."""
    if not isinstance(node, Mapping | list):
        return []
    items = list(node.items() if isinstance(node, Mapping) else enumerate(node))
    keys = (*_NAMING_CODE, "name") if key == "stimulus" else _NAMING_CODE
    names = [v for k, v in items if k in keys and isinstance(v, str) and "." in v]
    own = [name for name in names if not _is_library(name.partition(".")[0])]
    return own + [name for k, value in items for name in named_code(value, k)]


def _reached(names: Sequence[str]) -> dict[str, tuple[ModuleSpec, bytes]]:
    """The modules behind these names, and all of the user's that they import."""
    found: dict[str, tuple[ModuleSpec, bytes]] = {}

    def follow(waiting: list[str]) -> None:
        while waiting:
            for spec in _specs_along(waiting.pop()):
                if spec.name not in found and (source := _source(spec)) is not None:
                    found[spec.name] = spec, source
                    waiting += _imports(source, spec)

    follow(list(names))
    # No statement names what a registry imports, but it is loaded by now, from the same place.
    if roots := {_root(spec) for spec, _ in found.values()}:
        loaded = {name: _spec_of(module) for name, module in list(sys.modules.items())}
        follow([n for n, s in loaded.items() if s and s.name == n and _root(s) in roots])
    return found


def _spec_of(module: Any) -> ModuleSpec | None:
    spec = getattr(module, "__dict__", {}).get("__spec__")  # lazy modules wake on any attribute
    return spec if isinstance(spec, ModuleSpec) else None


def _specs_along(dotted: str) -> Iterator[ModuleSpec]:
    """Of `a`, `a.b` and so on, as far as these are modules of the user's. Imports nothing."""
    parts, path = dotted.split("."), None
    for depth in range(0 if _is_library(parts[0]) else len(parts)):
        if (spec := _find(".".join(parts[: depth + 1]), path)) is None:
            return
        yield spec
        if (path := spec.submodule_search_locations) is None:
            return


def _find(name: str, path: Any = None) -> ModuleSpec | None:
    if name in sys.modules:
        return _spec_of(sys.modules[name])
    with suppress(KeyError):  # a namespace package whose parent is not imported
        specs = (finder.find_spec(name, path) for finder in sys.meta_path)
        return next(filter(None, specs), None)
    return None


def _is_library(top: str) -> bool:
    spec = None if top == "honesteval" else _find(top)
    if spec is None:
        return top == "honesteval"
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return all(_is_installed(str(place)) for place in places)


@functools.cache
def _is_installed(place: str) -> bool:
    path = Path(place)
    in_stdlib = path.is_relative_to(sysconfig.get_path("stdlib"))
    return in_stdlib or bool({"site-packages", "dist-packages"} & set(path.parts))


def _root(spec: ModuleSpec) -> tuple[str, ...] | None:
    """The folder from which a module is imported by its name."""
    depth = spec.name.count(".") + 1 + (spec.submodule_search_locations is not None)
    return Path(spec.origin).parts[:-depth] if spec.origin and spec.has_location else None


def _source(spec: ModuleSpec) -> bytes | None:
    path = getattr(spec.loader, "path", None) or spec.origin
    if not str(path).endswith(".py") or not Path(str(path)).is_file():
        return None
    source, module = Path(str(path)).read_bytes(), sys.modules.get(spec.name)
    return source if module is None else _AS_FIRST_SEEN.setdefault(module, source)


def _imports(source: bytes, spec: ModuleSpec) -> list[str]:
    """Those inside functions too, which may not have run yet."""
    names = []
    with suppress(SyntaxError, ValueError):  # a file that is named and never imported
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    relative = "." * node.level + (node.module or "")
                    base = importlib.util.resolve_name(relative, spec.parent)
                    names += [f"{base}.{alias.name}" for alias in node.names]
    return names


def intact_files(folder: Path, record: Mapping[str, Any]) -> dict[str, tuple[Path, Path]]:
    """Each kept module's copy and the place that it came from. A changed copy is an error."""
    files = {}
    try:
        for entry in record["files"]:
            path = inside(folder, f"{FOLDER}/{entry['file']}")
            if file_sha256(path) != entry["sha256"]:
                raise damaged(path, "its SHA-256 is not the recorded one")
            files[str(entry["module"])] = path, Path(entry["origin"])
    except (OSError, KeyError, TypeError) as error:
        raise damaged(folder / FOLDER, repr(error)) from error
    return files


class _Copy(SourceFileLoader):
    def get_code(self, fullname: str) -> Any:  # without bytecode: the old run stays untouched
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Modules keep their old `__file__`, by which they find the data that lies beside them."""

    def __init__(self, files: Mapping[str, tuple[Path, Path]]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._files:
            copy, origin = self._files[name]
            spec = ModuleSpec(name, _Copy(name, str(copy)), origin=str(origin))
            spec.has_location = True
            if copy.name == "__init__.py":
                spec.submodule_search_locations = [str(origin.parent)]
            return spec
        for inner, (copy, origin) in self._files.items():
            if inner.startswith(f"{name}."):  # a package without an __init__.py
                up = inner.count(".") - name.count(".") - (copy.name != "__init__.py")
                spec = ModuleSpec(name, None)
                spec.submodule_search_locations = [str(origin.parents[up])]
                return spec
        return None


@contextmanager
def imported_from(files: Mapping[str, tuple[Path, Path]]) -> Iterator[None]:
    """For a while, these modules come from their copies, even if they were imported before."""
    tops = {name.partition(".")[0] for name in files}

    def evict() -> dict[str, Any]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in tops}

    finder, before = _Finder(files), evict()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        evict()
        sys.modules.update(before)
