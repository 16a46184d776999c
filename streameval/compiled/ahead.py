"""Compiling on several cores. numba takes one, so helper processes fill its cache beside it.

Run as a program, this is a helper: it compiles each signature that it reads, and answers a line.
"""

import gc
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from subprocess import DEVNULL, PIPE, Popen

from numba import config

from streameval.compiled.jit import IS_TESTED
from streameval.compiled.signatures import Signature, commands_by_signature
from streameval.errors import InputError


@cache
def compile_ahead(command: str, helpers: int) -> None:
    """On a command's first run, compile the kernels that all its runs need. Others come later."""
    if not helpers or not IS_TESTED or config.DISABLE_JIT:
        return
    needed = {one: names for one, names in commands_by_signature().items() if command in names}
    # One that no other command needs tells a first run, without looking for them all.
    if not min(needed, key=lambda signature: len(needed[signature])).folder():
        # Neither a cache that cannot be written nor a helper that cannot start costs a score.
        with suppress(InputError, OSError):
            compile_all([signature for signature in needed if not signature.folder()], helpers)


def compile_all(
    signatures: Sequence[Signature], helpers: int, report: Callable[[float], None] | None = None
) -> None:
    """What a helper fails to compile is left for its first use."""
    # Neighbours in the list share parts, so helpers take it from one end, and this process from
    # the other. They meet at the kernels with the fewest arguments, where no one waits long.
    middle = len(signatures) // 2
    waiting = deque(sorted(signatures[middle:], key=_size))
    waiting.extendleft(sorted(signatures[:middle], key=_size))
    with ExitStack() as stack:
        threads = [stack.enter_context(_helper(waiting)) for _ in range(helpers)]
        for signature in _drawn(waiting.pop):
            signature.compile()
            if report:
                report(1 - len(waiting) / len(signatures))
        for thread in threads:
            while thread.is_alive():
                thread.join(0.1)  # an endless wait may not hear Ctrl-C


@contextmanager
def _helper(waiting: deque[Signature]) -> Iterator[threading.Thread]:
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with Popen(command, 0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment) as process:

        def feed() -> None:
            assert process.stdin and process.stdout
            signatures = _drawn(waiting.popleft)
            with suppress(OSError):
                while process.stdout.readline() and (signature := next(signatures, None)):
                    process.stdin.write(f"{signature.name} {signature.arguments}\n".encode())

        thread = threading.Thread(target=feed)
        thread.start()
        try:
            yield thread
        finally:
            process.kill()
            thread.join()


def _size(signature: Signature) -> int:
    return len(signature.arguments)


def _drawn(take: Callable[[], Signature]) -> Iterator[Signature]:
    with suppress(IndexError):
        while True:
            yield take()


if __name__ == "__main__":
    gc.set_threshold(200_000)  # as in the command
    os.write(1, b"\n")
    for line in sys.stdin:
        Signature(*line.split(" ", 1)).compile()
        os.write(1, b"\n")
