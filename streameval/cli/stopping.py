"""Ctrl-C and other signals: an orderly end if there is time, and a prompt one in any case."""

import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from streameval.system import STOP_SIGNALS

INTERRUPTED = 130


class Stopping:
    """The first signal raises KeyboardInterrupt. Later ones would only disturb the cleaning up.

    A kernel or the compiler cannot be interrupted, so a thread ends the process `patience`
    seconds after the signal, having called `last_steps`. Scratch files vanish by themselves.
    """

    def __init__(self) -> None:
        self.patience = 0.5
        self.last_steps: list[Callable[[], object]] = []
        self.has_raised = False

    def listen(self) -> None:
        # Python runs handlers only between the main thread's instructions, but writes here at once.
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._interrupt)
        sys.unraisablehook = self._swallowed
        threading.Thread(target=self._watch, daemon=True).start()

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        """Not inside LLVM's calls back into Python, which would print the exception and go on."""
        callers = (caller for caller, _ in traceback.walk_stack(frame))
        in_llvm = any(each.f_globals.get("__name__", "").startswith("llvmlite") for each in callers)
        if not (self.has_raised or in_llvm):
            self.has_raised = True
            raise KeyboardInterrupt

    def _swallowed(self, failure: "sys.UnraisableHookArgs") -> None:
        """A finaliser cannot pass the interruption on, so the next signal must raise it again."""
        if failure.exc_type is KeyboardInterrupt:
            self.has_raised = False
        else:
            sys.__unraisablehook__(failure)

    def _watch(self) -> None:
        while self._alarm.recv(1)[0] not in STOP_SIGNALS:
            pass
        time.sleep(self.patience)
        for step in reversed(self.last_steps):
            with suppress(Exception):
                step()
        os._exit(INTERRUPTED)


stopping = Stopping()
