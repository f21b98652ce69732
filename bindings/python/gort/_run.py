"""`gort.run`: the root group, and the threads that serve it."""

import contextlib
import functools
import gc
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

from . import _native, _stories
from ._failures import Failure
from ._library import c
from ._native import Cancelled, Group, WaitGroup
from ._watch import Watch, helper_thread

P = ParamSpec("P")
T = TypeVar("T")

_prepare_once = threading.Lock()


def run(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call the function on a goroutine, and return its result once every goroutine started under it has ended.

    If it raises, or on Ctrl-C, they are all cancelled and waited for, and the exception is raised again.
    """
    call = functools.partial(function, *args, **kwargs)
    if _native.is_on_loop():
        with Group() as group:
            goroutine = group.go(call)
        return goroutine.join()
    return run_root(call, is_on_one_loop=False)


def run_root(call: Callable[[], T], *, is_on_one_loop: bool) -> T:
    with _prepare_once:
        _prepare()
    return _Root(is_on_one_loop).run(call)


@functools.cache
def _prepare() -> None:
    _native.prepare()
    os.register_at_fork(before=_native.before_fork, after_in_parent=_native.after_fork)
    gc.callbacks.insert(0, _native.before_collection)
    if sys.version_info >= (3, 12):
        # Lets a cancelled hooked call raise Cancelled in place of its driver's error. 3 and 4 are nobody's by custom.
        monitoring = sys.monitoring
        tool = next((tool for tool in (4, 3, 5, 2, 1, 0) if monitoring.get_tool(tool) is None), None)
        if tool is None:
            raise RuntimeError("gort needs one of sys.monitoring's tool ids, and all are taken")
        monitoring.use_tool_id(tool, "gort")
        monitoring.register_callback(tool, monitoring.events.RAISE, _native.on_raise)
        monitoring.set_events(tool, monitoring.events.RAISE)
    if sys.version_info >= (3, 13):
        os.register_at_fork(before=_name_registry_lock)


def _name_registry_lock() -> None:
    """From 3.14 the destructor keeps the first lock, although `threading` gives each child a new one."""
    names = vars(threading)
    lock, *_ = names["_DeleteDummyThreadOnDel"].__del__.__defaults__ or [names["_active_limbo_lock"]]
    _native.call_first_in_child(lock._at_fork_reinit)


class _Root:
    def __init__(self, is_on_one_loop: bool) -> None:
        self._is_on_one_loop = is_on_one_loop or getattr(sys, "_is_gil_enabled", lambda: True)()
        self._group = Group()
        self._unseen: weakref.WeakValueDictionary[int, Failure] = weakref.WeakValueDictionary()
        self._was_interrupted = False
        self._native = _native.new_run(self._on_failure)

    def run(self, call: Callable[[], T]) -> T:
        try:
            with Watch(self._native, self._on_signal, self._interrupt).running(), self._other_loops():
                results = self._native.drive(True, functools.partial(self._main, call))
        finally:
            interruption = self._native.swap_interruption(None)
            del self._native, self._group
            _stories.first_goroutines.pop(threading.get_ident(), None)
            for failure in list(self._unseen.values()):
                failure.report()
        if interruption is not None:
            raise interruption
        if not results:
            # The function met Ctrl-C or another interruption, went on, and was cancelled.
            raise KeyboardInterrupt if self._was_interrupted else Cancelled
        return results[0]

    def _main(self, call: Callable[[], T]) -> list[T]:
        results = []
        _stories.first_goroutines[threading.get_ident()] = c.gort_id()
        with self._group:
            results.append(_native.call_as_goroutine(call))
        return results

    @contextlib.contextmanager
    def _other_loops(self) -> Iterator[None]:
        """Without a GIL, gives each further processor a loop."""
        ready = WaitGroup()

        def keep_open(finished: WaitGroup) -> None:
            ready.done()
            finished.wait()

        def serve(finished: WaitGroup) -> None:
            try:
                self._native.drive(False, functools.partial(keep_open, finished))
            except (OSError, MemoryError) as error:
                print(f"gort: going on with one loop fewer: {error}", file=sys.stderr)
                ready.done()

        with contextlib.ExitStack() as threads:
            for _ in range(0 if self._is_on_one_loop else c.gort_set_max_procs(0) - 1):
                finished = WaitGroup()
                finished.add()
                ready.add()
                threads.enter_context(helper_thread(functools.partial(serve, finished), finished.done))
            ready.wait()
            yield

    def _on_failure(self, error: BaseException) -> Failure:
        if isinstance(error, KeyboardInterrupt | SystemExit):
            self._interrupt(error)
        elif not isinstance(error, Cancelled):
            failure = self._unseen[c.gort_id()] = Failure(error, unseen=True)
            return failure
        return Failure(error)

    def _interrupt(self, error: BaseException) -> None:
        """Cancel everything, and have the main goroutine raise the error in place of Cancelled."""
        if earlier := self._native.swap_interruption(error):
            self._native.swap_interruption(earlier)
        self._group.cancel()

    def _on_signal(self, is_ctrl_c: bool) -> None:
        """Python runs signal handlers only on the main thread, and the main goroutine may be parked."""

        def handle() -> None:
            try:
                _native.handle_signals()
            except BaseException as error:
                self._interrupt(error.with_traceback(None) if is_ctrl_c else error)
            if is_ctrl_c:
                self._group.cancel()

        self._was_interrupted |= is_ctrl_c
        # Before and after the loop, the main thread runs its handlers itself.
        if self._group._address:
            with contextlib.suppress(RuntimeError):
                self._native.start_as_main_thread(self._group._address, handle)
