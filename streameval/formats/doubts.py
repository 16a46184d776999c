"""Inputs that seem to be read the wrong way: these stop a run, unless its caller says not to."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from streameval.errors import InputError

_ONLY_WARN = ContextVar("only_warn", default=False)


@contextmanager
def doubts_as_warnings() -> Iterator[None]:
    """For the official-style programs, which have no option to choose a reading with."""
    token = _ONLY_WARN.set(True)
    try:
        yield
    finally:
        _ONLY_WARN.reset(token)


def doubt(error: InputError) -> None:
    """Raise `error`, or else warn of it and let the default reading stand."""
    if not _ONLY_WARN.get():
        raise error
    logging.getLogger("streameval").warning(str(error))
