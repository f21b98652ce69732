"""How hooked calls and `threading`'s locks park, and how cancellation comes out of them."""

import concurrent.futures
import ctypes
import functools
import gc
import multiprocessing
import os
import queue
import select
import socket
import sys
import threading
import time

import pytest
from support import FOREVER, in_run, run_script, takes

import gort


def held(lock):
    gort.go(lock.acquire).join()
    return lock


def enter(lock):
    with lock:
        pytest.fail("the block ran without its lock")


def receive():
    left, right = socket.socketpair()
    with left, right:
        left.recv(1)


def read_pipe():
    reader, writer = os.pipe()
    with open(reader, "rb") as file, open(writer, "wb"):
        file.read()


WAITS = {
    "sleep": lambda: time.sleep(FOREVER),
    "select": lambda: select.select([], [], []),
    "recv": receive,
    "read": read_pipe,
    "acquire": lambda: held(threading.Lock()).acquire(),
    "timed acquire": lambda: held(threading.Lock()).acquire(timeout=FOREVER),
    "with lock": lambda: enter(held(threading.Lock())),
    "with rlock": lambda: enter(held(threading.RLock())),
    "event": lambda: threading.Event().wait(),
    "queue": lambda: queue.Queue().get(),
    "simple queue": lambda: queue.SimpleQueue().get(),
    "future": lambda: concurrent.futures.Future().result(),
    "process lock": lambda: multiprocessing.get_context("fork").Semaphore(0).acquire(),
}


@in_run
@pytest.mark.parametrize("name", WAITS)
def test_a_cancelled_call_raises_cancelled_and_nothing_else(name, capfd):
    events = []

    def body():
        for _ in range(2):
            try:
                WAITS[name]()
                events.append("returned")
            except Exception as error:
                events.append(error)
            except gort.Cancelled as error:
                events.append(("cancelled", error.__context__))
        events.append([abs(number) for number in (-1, -2)])

    goroutine = gort.go(body)
    gort.sleep(0.03)
    goroutine.cancel()
    goroutine.join(timeout=10)
    assert events == [("cancelled", None), ("cancelled", None), [1, 2]]
    assert capfd.readouterr().err == ""


@in_run
def test_a_collection_on_the_way_out_does_not_take_the_cancellation(capfd):
    finalized, thresholds = [], gc.get_threshold()

    class Cycle:
        def __del__(self):
            finalized.append(abs(-1))

    def cancelled(call):
        cycle = Cycle()
        cycle.itself = cycle
        del cycle
        call()

    def watch(phase, info):
        pass

    callbacks = [*gc.callbacks, watch]
    gc.callbacks.append(watch)
    try:
        # One of these makes the collection fall due inside the call. The first raises, and the second returns.
        for call in (functools.partial(time.sleep, FOREVER), functools.partial(os.system, "exec sleep 100")):
            for threshold in range(1, 12):
                with gort.Group() as group:
                    group.cancel()
                    gc.collect(0)
                    gc.set_threshold(threshold)
                    cancelled(call)
                    raise AssertionError("it returned")
        assert gc.callbacks == callbacks
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(watch)
    gc.collect()
    assert len(finalized) == 22
    assert capfd.readouterr().err == ""


@in_run
def test_a_builtin_that_is_the_goroutines_function_is_cancelled_too():
    goroutine = gort.go(time.sleep, FOREVER)
    goroutine.cancel()
    with pytest.raises(gort.Cancelled):
        goroutine.join()


@in_run
def test_cancellation_leaves_a_tracer_in_place():
    events = []

    def trace(frame, event, argument):
        events.append(event)
        return trace

    def cancelled():
        with pytest.raises(TimeoutError), gort.Group(timeout=0.01):
            time.sleep(FOREVER)

    def body():
        sys.settrace(trace)
        cancelled()
        return sys.gettrace()

    assert gort.go(body).join() is trace
    assert events[-1] == "return"


@in_run
def test_a_cancelled_goroutine_still_takes_a_free_lock_and_prints(capfd):
    with gort.Group() as group:
        group.cancel()
        with threading.Lock():
            print("clean-up", flush=True)
    assert capfd.readouterr().out == "clean-up\n"


@pytest.mark.parametrize("is_notified", [False, True])
@pytest.mark.parametrize("kind", [threading, multiprocessing.get_context("fork")], ids=["threads", "processes"])
@in_run
def test_a_cancelled_condition_takes_its_lock_back(kind, is_notified):
    lock = kind.Lock()
    condition = kind.Condition(lock)

    def wait():
        with condition:
            condition.wait()
        gort.check_cancelled()

    waiter = gort.go(wait)
    gort.sleep(0.03)
    with condition:
        if is_notified:
            condition.notify()
            gort.sleep(0.01)
        waiter.cancel()
        gort.sleep(0.12)
        assert not lock.acquire(False)
    with pytest.raises(gort.Cancelled):
        waiter.join()
    assert lock.acquire(False)


@pytest.mark.skipif("t" not in sys.abiflags, reason="only a free-threaded build locks its objects")
@in_run
def test_cancellation_does_not_fail_the_interpreters_own_mutex():
    items, stage = queue.SimpleQueue(), gort.AtomicInt()
    section = (ctypes.c_size_t * 2)()

    def hold_its_mutex():
        ctypes.pythonapi.PyCriticalSection_Begin(section, ctypes.py_object(items))
        stage.store(1)
        end = time.monotonic() + 0.3
        while time.monotonic() < end:
            pass
        ctypes.pythonapi.PyCriticalSection_End(section)

    holder = threading.Thread(target=hold_its_mutex)
    holder.start()
    while not stage.load():
        gort.sleep(0.001)
    with gort.Group() as group:
        group.cancel()
        items.get()
        pytest.fail("it returned")
    holder.join()


@in_run
def test_a_lock_times_out():
    lock = held(threading.Lock())
    with takes(0.1):
        assert [each.join() for each in [gort.go(lock.acquire, timeout=0.1) for _ in range(100)]] == [False] * 100


@in_run
@pytest.mark.parametrize("make", [queue.Queue, queue.SimpleQueue])
def test_goroutines_and_threads_share_a_queue(make):
    jobs, results = make(), make()

    def work():
        for job in iter(jobs.get, None):
            results.put(job * 2)

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(10):
        gort.go(work)
    for job in range(2000):
        jobs.put(job)
        assert results.get() == job * 2
    for _ in range(12):
        jobs.put(None)
    for thread in threads:
        thread.join()


@in_run
def test_joining_a_thread_parks():
    gate = gort.Chan()
    thread = threading.Thread(target=gate.recv)
    thread.start()
    gort.go(lambda: (gort.sleep(0.01), gate.send(1)))
    thread.join()


@in_run
def test_goroutines_share_a_buffered_file_that_fills_up():
    reader, writer = os.pipe()
    with open(reader, "rb") as source:
        content = gort.go(source.read)
        with open(writer, "wb") as sink, gort.Group() as group:
            for letter in b"abcdefgh":
                group.go(sink.write, bytes([letter]) * 200_000)
        blocks = [content.join()[start : start + 200_000] for start in range(0, 1_600_000, 200_000)]
    assert sorted(blocks) == [bytes([letter]) * 200_000 for letter in b"abcdefgh"]


@pytest.mark.usefixtures("one_loop")
@in_run
def test_a_second_reader_of_a_connection_gets_an_error_that_names_both():
    left, right = socket.socketpair()
    with left, right:
        readers = [gort.go(lambda: left.recv(1)) for _ in range(2)]
        for reader in readers:
            with pytest.raises(RuntimeError, match=r"goroutine \d+ read from .* while goroutine \d+"):
                reader.join()


def test_importing_changes_nothing_and_earlier_imports_are_hooked():
    script = """
        import ssl, socket
        def snapshot():
            modules = [dict(vars(module)) for module in (time, socket, ssl, threading, os)]
            return modules, signal.getsignal(signal.SIGINT), signal.set_wakeup_fd(-1)
        from time import sleep
        before = snapshot()
        print(len(os.listdir("/proc/self/task")))
        start = time.monotonic()
        gort.run(lambda: [gort.go(sleep, 0.2) for _ in range(100)])
        print(time.monotonic() - start < 5, snapshot() == before)
    """
    assert run_script(script) == (0, "1\nTrue True\n", "")
