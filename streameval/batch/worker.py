"""A process that runs the jobs that it is sent, and ends when its parent does.

It is a program of its own, not a child of `multiprocessing`. So it is outside the terminal's
process group from its first instruction, and a daemonic process may start it.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any

from streameval.batch.jobs import Job, run_job
from streameval.report.result_files import JobFile

_RESULT = b"result follows\n"  # a site's start-up code may have printed before it


class Worker:
    """Its process starts on demand. If that dies, only the job that it was running fails."""

    def __init__(self) -> None:
        self._process: Any = None
        self._is_closed = False
        self._starting = threading.Lock()

    def run(self, job: Job, *limits: Any) -> JobFile:
        with self._starting:
            if self._is_closed:
                return job.failed("it was interrupted")
            if self._process is None or self._process.poll() is not None:
                self._process = _start()
        try:
            _send(pickle.dumps((job, *limits)), self._process.stdin)
            for line in self._process.stdout:
                if line.endswith(_RESULT):
                    break
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return job.failed(_how_it_ended(self._process.wait()))

    def close(self) -> None:
        """Kills the process, even while another thread waits in `run`."""
        with self._starting:
            self._is_closed = True
        if self._process:
            self._process.kill()
            with suppress(OSError), self._process:  # closes the pipes, and waits
                pass


def _start() -> "subprocess.Popen[bytes]":
    environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | environment,
        # Ctrl-C is left to the parent: the first says so to POSIX, the second to Windows.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _how_it_ended(code: int) -> str:
    signals = {-number.value: number.name for number in signal.Signals}
    if code in signals:
        return f"its process was killed by {signals[code]}"
    return f"its process ended with exit code {code}"


def _send(message: bytes, pipe: IO[bytes]) -> None:
    pipe.write(message)
    pipe.flush()


def _serve() -> None:
    # The pipes move aside, so that what a library prints or reads cannot disturb them.
    from_parent, to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for standard in 0, 1:
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    requests = queue.SimpleQueue[Any]()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(from_parent))
        finally:  # the pipe closes however the parent ends
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        file = run_job(*requests.get())
        with suppress(OSError):  # the parent has gone, and `listen` is about to notice
            _send(_RESULT + pickle.dumps(file), to_parent)


if __name__ == "__main__":
    _serve()
