"""The builtins that the library hands out for frequent operations. `_native.pyi` lists them."""

import atexit
import ctypes
import os
import sys
import threading

from . import _support
from ._library import c

_refusal = ctypes.create_string_buffer(256)
if c.gort_python_load(id(sys.modules[__name__]), id(_support), _refusal, len(_refusal)):
    raise ImportError(f"gort cannot run here: {_refusal.value.decode()}")


class _ExitNotice:
    """atexit drops it after every handler has run, and before the interpreter stops its daemon threads."""

    is_due = False

    def arm(self) -> None:
        self.is_due = True

    def __del__(self) -> None:
        if not self.is_due:
            return
        try:
            # From 3.15 the interpreter waits for the threads that handlers have started, and they may use gort.
            while sys.version_info >= (3, 15) and (late := _late_threads()):
                late[0].join()
        finally:
            globals()["announce_exit"]()


def _late_threads() -> list[threading.Thread]:
    own = (threading.current_thread(), threading.main_thread())
    return [thread for thread in threading.enumerate() if thread.is_alive() and not thread.daemon and thread not in own]


atexit.register(_ExitNotice().arm)
os.register_at_fork(after_in_child=globals()["give_signals_back"])
