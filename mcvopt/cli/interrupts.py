"""Making Ctrl-C and SIGTERM end a command promptly and without a traceback.

A plain KeyboardInterrupt is not enough: finalisers and callbacks from C swallow it, compiled code
turns it into other errors, and it waits for long calls into C to return.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from mcvopt.errors import is_interrupt

GRACE_SECONDS = 3  # for tidying up; what is stored survives an exit at any moment
_REPEAT_SECONDS = 0.1
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn either signal into KeyboardInterrupt, and then exit with 128 plus its number."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        logging.disable()  # libraries log the interrupt's traceback, or print it as unraisable
        sys.unraisablehook = lambda _: None
        if not is_interrupt(sys.exception()):  # tidying up is left in peace
            raise KeyboardInterrupt

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_insist, args=(reader,), daemon=True).start()
    try:
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as it is in a script's background job
                signal.signal(number, interrupt)
        yield
    except BaseException:
        if received:
            _exit(received[0])
        raise
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN if received else signal.SIG_DFL)


def _insist(signals: socket.socket) -> None:
    """Repeat a signal in case it was swallowed, and exit when the grace is over."""
    while (number := signals.recv(1)[0]) not in _SIGNALS:
        pass
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_REPEAT_SECONDS)
        interrupt_main(signal.Signals(number))
    os._exit(128 + number)


def _exit(number: int) -> NoReturn:
    """Exit without waiting for threads that are still computing."""
    for stop in _SIGNALS:
        signal.signal(stop, signal.SIG_IGN)
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(128 + number)
