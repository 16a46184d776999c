"""`streameval compile`. The file's name puts it after the tests whose kernels it accounts for."""

import os

import pytest
from numba import config

from streameval.compiled.signatures import commands_by_signature as listed
from tests.support.commands import assert_refused, run
from tests.support.signatures import COMPILED_AHEAD, cached, kernel_names, needed_by

pytestmark = pytest.mark.skipif(config.DISABLE_JIT, reason="nothing is compiled")
REMEDY = "run `make signatures`"


def test_every_kernel_is_listed():
    assert {signature.name for signature in listed()} == set(kernel_names()), REMEDY


def test_all_that_any_test_has_compiled_is_listed():
    compiled = {signature for name in kernel_names() for signature in cached(name)}
    assert not compiled - set(listed()), REMEDY


@pytest.mark.parametrize("command", COMPILED_AHEAD)
def test_a_first_run_compiles_ahead_just_what_it_needs(command):
    ahead = {signature for signature, commands in listed().items() if command in commands}
    assert ahead == needed_by(command), REMEDY


def test_the_command_leaves_every_listed_kernel_in_the_cache():
    done = run("compile")
    assert (done.returncode, done.stderr) == (0, ""), REMEDY
    assert set(listed()) == {signature for name in kernel_names() for signature in cached(name)}


def test_a_cache_that_cannot_be_kept_is_an_error(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import numba.core.caching as caching; del caching.IndexDataCacheFile.save"
    )
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": path}
    assert_refused(run("compile", env=env), 1, "NUMBA_CACHE_DIR")
