"""Imports anyone's operator file against the stand-in, and leaves the process as it was."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType

from ..session import Site, standins
from .modules import linked, platform_adapter
from .namespace import Namespace

#: The folder's own name could hide an installed package.
_PACKAGE = "_operator_package"
_SIMULATOR = str(Path(__file__).parents[1])


class SourceFile:
    """A Python file, and the package that it is in. Its relative imports work, and so do those of its neighbours."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.is_file():
            problem = "is a folder, not a Python file" if self.path.is_dir() else "does not exist"
            raise FileNotFoundError(f"{path} {problem}")
        self.root = self.path.parent
        while self.root.name != "impl" and self.root.parent != self.root and _is_package(self.root.parent):
            self.root = self.root.parent

    def blame(self, frames: Iterable[tuple[FrameType, int]]) -> Site | None:
        """The first of the frames that is in the author's code."""
        for frame, line in frames:
            file = frame.f_code.co_filename
            inside = file.startswith(str(self.root)) and not file.startswith(_SIMULATOR)
            if file == str(self.path) or (inside and frame.f_globals.get("__name__", "").partition(".")[0] not in self._known):
                return Site(file, line)
        return None

    def locate(self) -> Site | None:
        return self.blame(traceback.walk_stack(sys._getframe()))

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Inside, `load` works, and so do the imports that the file's functions make when they are called."""
        folders = [str(folder) for folder in dict.fromkeys((self.path.parent, self.root, self.root.parent))]
        with standins(self._packages()):
            self._known = {name.partition(".")[0] for name in sys.modules} - {"impl", _PACKAGE}
            # Last on the path: an operator is often named like a module of Python's own, such as select.
            saved = sys.path[:], sys.dont_write_bytecode
            sys.path += folders
            sys.dont_write_bytecode = True
            importlib.invalidate_caches()
            try:
                yield
            finally:
                sys.path[:], sys.dont_write_bytecode = saved
                self._forget([folder for folder in folders])

    def _forget(self, folders: list[str]) -> None:
        """Drop the neighbours that were imported: the next operator may have others of the same names."""
        roots = {name for name in sys.modules if "." not in name} - self._known
        own = {name for name in roots if _folder_of(sys.modules[name]) in folders}
        for name in [name for name in sys.modules if name.partition(".")[0] in own]:
            del sys.modules[name]

    def _packages(self) -> dict[str, ModuleType]:
        """`impl` is CANN's, except for the files of an author's folder of that name."""
        impl, util = Namespace("impl"), Namespace("impl.util")
        if self.root.name == "impl":
            impl.__path__, util.__path__ = [str(self.root)], [str(self.root / "util")]
        modules = {"impl": impl, "impl.util": util, "impl.util.platform_adapter": platform_adapter()}
        if (self.root / "util/platform_adapter.py").is_file() and self.root.name == "impl":
            # CANN's own tree, whose __init__ files import every built-in.
            modules["impl.dynamic"] = Namespace("impl.dynamic")
            modules["impl.dynamic"].__path__ = [str(self.root / "dynamic")]
        return linked({**modules, _PACKAGE: ModuleType(_PACKAGE)})

    def load(self) -> ModuleType:
        top = "impl" if self.root.name == "impl" else _PACKAGE
        sys.modules[top].__path__ = [str(self.root)]
        if top == _PACKAGE and _is_package(self.root):
            _execute(top, self.root / "__init__.py", [str(self.root)])
        package = ".".join((top, *self.path.parent.relative_to(self.root).parts))
        importlib.import_module(package)
        name = package if self.path.name == "__init__.py" else f"{package}.{self.path.stem.replace('.', '_')}"
        return sys.modules.get(name) or _execute(name, self.path)


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() or folder.name == "impl"


def _folder_of(module: ModuleType) -> str:
    """The entry of sys.path under which a top-level module was found."""
    places = [*vars(module).get("__path__", ()), vars(module).get("__file__") or ""]
    return str(Path(places[0]).parent)


def _execute(name: str, path: Path, search: list[str] | None = None) -> ModuleType:
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader, submodule_search_locations=search)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
