"""Brings the list of kernels' signatures up to date with numba's cache: `make signatures`.

The cache shows what every process has compiled, the tests' commands and workers included.
"""

import io
import multiprocessing
import pickle
import re
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from pkgutil import resolve_name

from numba.core.caching import FunctionCache

import streameval
from benchmarks import point_maps
from streameval.compiled.signatures import LIST, Signature, commands_by_signature
from streameval.datasets.synthetic import LAYOUTS, Site, write_cloud, write_scans

COMPILED_AHEAD = "distance", "multiview", "pointmap"
PACKAGE = Path(streameval.__file__).parent


def kernel_names():
    for path in sorted(PACKAGE.rglob("*.py")):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        names = re.findall(r"^@kernel\ndef (\w+)", path.read_text("utf-8"), re.M)
        yield from (f"{module}:{name}" for name in names)


def cached(name):
    """The signatures of a kernel's present source."""
    kernel = resolve_name(name)
    store = FunctionCache(kernel.py_func)
    for path in Path(store.cache_path).glob(f"{store._impl.filename_base}-*.nbi"):
        with suppress(Exception), path.open("rb") as index:  # it may name a type that has gone
            pickle.load(index)  # numba's version
            stamp, overloads = pickle.load(index)
            found = [Signature.of(name, arguments) for arguments, *_ in overloads]
            if stamp == kernel._cache._stamp:
                yield from found


def compiles(signature):
    with suppress(Exception):
        return signature.compile()
    print("dropped", *signature)
    return None


def loaded():
    kernels = {name: resolve_name(name) for name in kernel_names()}
    return {Signature.of(name, types) for name, one in kernels.items() for types in one.signatures}


def needed_by(command):
    """What a plain run loads. It takes a fresh process to tell."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_loaded_by, [command])


def _loaded_by(command):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if command == "pointmap":
            point_maps.write(Path(), 3, 0)
            streameval.evaluate_pointmap("prediction", "seq-01", dataset="7-scenes")
        else:
            site = Site(LAYOUTS["office"], 0.01, 0)
            write_scans(Path(), site.scans())
            write_cloud(Path("fused.ply"), site.reconstruction())
            getattr(streameval, f"evaluate_{command}")("fused.ply", "scan_alignment.mlp")
    return loaded()


if __name__ == "__main__":
    needs = {command: needed_by(command) for command in COMPILED_AHEAD}
    found = {signature for name in kernel_names() for signature in cached(name)}
    with io.StringIO() as text:
        for signature in filter(compiles, sorted(found.union(commands_by_signature()))):
            commands = [command for command in needs if signature in needs[command]]
            print(",".join(commands) or "-", *signature, file=text)
        LIST.write_text(text.getvalue())
