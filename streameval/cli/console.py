"""What all programs share: messages, progress, and how they end."""

import gc
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from streameval.errors import StreamevalError, UsageError

if TYPE_CHECKING:
    from streameval.results import Progress


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(
            record.getMessage(),
            "note" if record.levelno < logging.WARNING else record.levelname.lower(),
        )


def say(message: str, kind: str = "error") -> None:
    from streameval.report.tables import printable

    print(f"{kind}:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def usual_exit_code(error: StreamevalError) -> int:
    return 2 if isinstance(error, UsageError) else 1


def run_program(
    program: Callable[[], int | None], exit_code: Callable[[StreamevalError], int] = usual_exit_code
) -> NoReturn:
    """Run `program`, and end with one line and no traceback if it fails or is stopped."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin against ours
    gc.set_threshold(200_000)  # or imports spend a fifth of their time collecting nothing
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("streameval")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGALRM:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        code = program()
        sys.stdout.flush()
    except StreamevalError as error:
        say(str(error))
        code = exit_code(error)
    except KeyboardInterrupt:
        say("interrupted")
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except (OSError, MemoryError) as error:
        say(str(error) or "out of memory")
        code = 1
    gc.freeze()  # collecting numba's objects on the way out takes a tenth of a second
    sys.exit(code)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Wait while a kernel is loaded: LLVM's calls back into Python would swallow the exception."""
    modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
    if not any(module.startswith("llvmlite") for module in modules):
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.005)


@contextmanager
def progress_bar() -> Iterator["Progress | None"]:
    """On a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = [progress.TextColumn("{task.description:<14}", markup=False), progress.BarColumn()]
    columns += [
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    ]
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda phase, share: bar.update(task, description=phase, completed=share)
