"""The argument types that each kernel is called with, so that all can be compiled in advance.

Each line of `signatures.txt` has the commands whose every run needs a kernel, or a dash; then the
kernel and its types. `make signatures` writes it.
"""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from numba import types

from streameval.compiled.jit import ADVICE, IS_TESTED
from streameval.errors import InputError

LIST = Path(__file__).with_name("signatures.txt")


class Signature(NamedTuple):
    name: str  # module:function
    arguments: str  # in JSON

    @classmethod
    def of(cls, name: str, arguments: tuple[Any, ...]) -> "Signature":
        return cls(name, json.dumps(list(map(_described, arguments)), separators=(",", ":")))

    def compile(self) -> str:
        """Returns the folder that keeps the machine code."""
        if not IS_TESTED:
            raise InputError("kernels", f"cannot be kept with this release of numba; {ADVICE}")
        kernel, arguments = self._resolved()
        kernel.compile(arguments)
        if (folder := self.folder()) is None:
            raise InputError("kernels", "cannot be kept; set NUMBA_CACHE_DIR to a writable folder")
        return folder

    def folder(self) -> str | None:
        """Where the machine code is kept, if it is."""
        kernel, arguments = self._resolved()
        return kernel._cache.folder_of(arguments, kernel.targetctx)

    def _resolved(self) -> tuple[Any, tuple[Any, ...]]:
        return resolve_name(self.name), tuple(map(_type, json.loads(self.arguments)))


def commands_by_signature() -> dict[Signature, set[str]]:
    lines = (line.split(" ", 2) for line in LIST.read_text().splitlines())
    return {Signature(*rest): set(commands.split(",")) - {"-"} for commands, *rest in lines}


def _described(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        named = kind.instance_class
        return {f"{named.__module__}:{named.__name__}": list(map(_described, kind))}
    if isinstance(kind, types.BaseTuple):
        return list(map(_described, kind))
    if isinstance(kind, types.Array):
        flags = " readonly" * (not kind.mutable) + " unaligned" * (not kind.aligned)
        return f"{kind.dtype} {kind.ndim} {kind.layout}{flags}"
    return str(kind)


def _type(described: Any) -> Any:
    if isinstance(described, dict):
        ((name, fields),) = described.items()
        return types.BaseTuple.from_types(list(map(_type, fields)), resolve_name(name))
    if isinstance(described, list):
        return types.BaseTuple.from_types(list(map(_type, described)))
    name, *array = described.split()
    element = types.boolean if name == "bool" else getattr(types, name)
    if not array:
        return element
    dimensions, layout, *flags = array
    is_readonly, is_aligned = "readonly" in flags, "unaligned" not in flags
    return types.Array(element, int(dimensions), layout, is_readonly, aligned=is_aligned)
