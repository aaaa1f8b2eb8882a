"""The program that a local worker runs."""

import gc
import os
import pickle
import signal
import sys
import time
import traceback
from importlib import import_module
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO

import cloudpickle

from gbbench.workers import shipping

GRACE_SECONDS = 1.0


def main(preload: str) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a plug-in prints must stay out of the replies
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: SimpleQueue[Any] = SimpleQueue()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        Thread(target=_listen, args=(requests, inbox), daemon=True).start()
        load(preload)
        _answer(inbox, replies)
    except (KeyboardInterrupt, BrokenPipeError):
        os._exit(1)


def _answer(inbox: SimpleQueue[Any], replies: BinaryIO) -> None:
    while True:
        parcels, call = inbox.get()
        try:
            while parcels:
                shipping.keep(*parcels.pop(0))
            reply = True, shipping.run(call)
        except Exception as error:
            reply = False, _packed_error(error)
        sys.stdout.flush()
        pickle.dump(reply, replies)
        replies.flush()


def load(module: str) -> None:
    """Import, and keep the collector off the many objects made: they last as long as we do."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        if collecting:
            gc.enable()


def _listen(requests: BinaryIO, inbox: SimpleQueue[Any]) -> None:
    """The input closes when the driver ends, however it ends. Then so does this worker."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os.kill(os.getpid(), signal.SIGTERM)  # so that a call may remove its drafts
        time.sleep(GRACE_SECONDS)
        os._exit(0)


def _packed_error(error: Exception) -> bytes:
    error.add_note(f"In a worker:\n{traceback.format_exc()}")
    try:
        return cloudpickle.dumps(error)
    except (pickle.PicklingError, TypeError):
        return cloudpickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main(sys.argv[1])
