"""The sync types that are not builtins."""

from collections.abc import Callable
from typing import Generic, TypeVar

from ._declarations import GORT_EINVAL
from ._handles import Owner
from ._library import c, c_waiting
from ._native import Mutex, OnceGate, check, wait_on_condition

T = TypeVar("T")


class Cond(Owner):
    """A condition variable. `with cond:` holds its mutex."""

    def __init__(self, mutex: Mutex | None = None) -> None:
        if not isinstance(mutex, Mutex | None):
            raise TypeError("the mutex must be a gort.Mutex")
        self._mutex = Mutex() if mutex is None else mutex
        self._own(c.gort_cond_new(), c.gort_cond_free)

    def wait(self, timeout: float | None = None) -> None:
        """Unlock the mutex and wait for a signal. The mutex is locked again afterwards, whatever is raised.

        On the main thread outside `run`, it also returns for a process signal's handler, so wait in a loop.
        """
        status = wait_on_condition(c_waiting.gort_cond_wait, self._handle, self._mutex.address, timeout)
        if status == GORT_EINVAL:
            raise RuntimeError("the mutex is not locked")
        check(status)

    def signal(self) -> None:
        c.gort_cond_signal(self._handle)

    def broadcast(self) -> None:
        c.gort_cond_broadcast(self._handle)

    def __enter__(self) -> None:
        self._mutex.lock()

    def __exit__(self, *exception: object) -> None:
        self._mutex.unlock()


class Once(Generic[T]):
    """Wraps a function so that it runs once. Every call gives that run's result, or raises its exception."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function = function
        self._outcome: tuple[T] | BaseException | None = None
        self._gate = OnceGate()

    def __call__(self) -> T:
        if self._outcome is None:
            self._gate.run(self._run)
        if isinstance(self._outcome, BaseException):
            raise self._outcome.with_traceback(self._traceback)
        assert self._outcome is not None
        return self._outcome[0]

    def _run(self) -> None:
        try:
            self._outcome = (self._function(),)
        except BaseException as error:
            self._traceback = error.__traceback__
            self._outcome = error
