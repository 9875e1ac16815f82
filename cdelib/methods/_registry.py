"""From a method's name to its class: a built-in one, `module:Class`, `file.py:Class`, or the class itself."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from cdelib._util import PACKAGE, RUN_CODE, CdelibError, did_you_mean, digest, edits_to, read_json
from cdelib.methods._base import Method
from cdelib.methods._environment_options import EVERY_METHOD
from cdelib.methods._user_code import code_of, file_of

_VERSIONS: dict[str, int] = read_json(PACKAGE / "results_versions.json")  # of those past 1; `make hashes` writes it
_BENCHMARK_CORRECTIONS = 1


@dataclass(frozen=True)
class MethodSpec:
    name: str  # free of folders, so that it is the same on every machine
    cls: type[Method]
    source: str | None = None  # a hash of a user's code
    address: str | None = None  # what finds it again in another process; None for a class without a file

    def version(self, protocol: str) -> int:
        """A user's method has that of the built-in one that it extends, or else of the plainest."""
        plainest = "linear" if self.cls._task == "pairs" else "erm"
        return results_version(next(filter(None, map(_built_in_name, self.cls.__mro__)), plainest), protocol)

    @property
    def edits(self) -> dict[str, str]:
        """The library's edited files, without those of methods that this one does not build on."""
        used = {base.__module__.removeprefix("cdelib.methods.") for base in self.cls.__mro__}
        others = {address.partition(":")[0] for address, _ in EVERY_METHOD.values()} - used
        edits = edits_to(*RUN_CODE)
        return {name: edits[name] for name in edits if name.removeprefix("methods/").removesuffix(".py") not in others}


def find_method(method: str | type[Method] | MethodSpec) -> MethodSpec:
    if isinstance(method, MethodSpec):
        return method
    if not isinstance(method, str):
        return _from_class(_checked(method, repr(method)))
    if method in EVERY_METHOD:
        module, name = EVERY_METHOD[method][0].split(":")
        cls = getattr(importlib.import_module(f"cdelib.methods.{module}"), name)
        return MethodSpec(method, cls, address=method)
    place, _, name = method.rpartition(":")
    if not place:
        raise CdelibError(
            f"There is no method {method!r}.{did_you_mean(method, EVERY_METHOD)} "
            f"Choose from {', '.join(EVERY_METHOD)}, "
            "or name your own as file.py:Class or module:Class."
        )
    try:
        loaded = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except Exception as error:
        raise CdelibError(f"Cannot load the method {method}: {type(error).__name__}: {error}") from error
    return _from_class(_checked(getattr(loaded, name, None), method))


def _checked(cls: Any, name: str) -> type[Method]:
    if not (inspect.isclass(cls) and issubclass(cls, Method)):
        raise CdelibError(f"The method {name} is not a subclass of cdelib.Method. Check the class's name and base.")
    for needed in ("update", "predict"):
        if getattr(cls, needed) is getattr(Method, needed):
            raise CdelibError(f"The method {name} must define {needed}(self, batch).")
    base: Any = next(base for base in cls.__mro__ if base.__module__.startswith("cdelib.") and issubclass(base, Method))
    if not (inspect.isclass(cls.Options) and issubclass(cls.Options, base.Options)):
        raise CdelibError(
            f"{name}.Options must be a subclass of {'cdelib' if base is Method else base.__name__}.Options."
        )
    return cls


def _import_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve()
    source = path.read_bytes()
    # Named by its place and content, so that an edited file is read again and an unchanged one is not.
    name = f"_cdelib_method_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        sys.path.append(str(path.parent))  # it may import the files beside it, as a script can
        try:
            exec(compile(source, module.__file__, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _from_class(cls: type[Method]) -> MethodSpec:
    file = file_of(cls)
    own = [base for base in cls.__mro__ if issubclass(base, Method) and not base.__module__.startswith("cdelib.")]
    if not own and (built_in := _built_in_name(cls)):
        return MethodSpec(built_in, cls, address=built_in)
    place = cls.__module__ if "." in cls.__module__ else file  # a package's module may import relatively
    name = f"{file.name if file else '__main__'}:{cls.__name__}"
    return MethodSpec(name, cls, digest([code_of(base) for base in own]), f"{place}:{cls.__name__}" if file else None)


def _built_in_name(cls: type) -> str | None:
    place = f"{cls.__module__.removeprefix('cdelib.methods.')}:{cls.__name__}"
    return next((name for name, (address, _) in EVERY_METHOD.items() if address == place), None)


def results_version(method: str, protocol: str) -> int:
    """Raised whenever a release moves a method's results, so that older runs are not taken for new ones."""
    return _VERSIONS.get(method, 1) + _BENCHMARK_CORRECTIONS * (protocol == "benchmark")
