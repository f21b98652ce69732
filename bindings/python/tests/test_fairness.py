"""Loops, goroutines and threads all get their turns at the GIL, and at locks."""

import random
import threading
import time

import pytest
from support import IS_FREE_THREADED, in_run, run_script

import gort


@pytest.fixture
def with_gil(monkeypatch):
    """For scripts. A free-threaded build has a GIL too, once it has imported an extension that needs one."""
    if IS_FREE_THREADED:
        monkeypatch.setenv("PYTHON_GIL", "1")


@pytest.mark.usefixtures("one_loop")
@pytest.mark.parametrize("spinners", [1, 3])
@in_run
def test_busy_threads_and_a_busy_loop_all_make_progress(spinners):
    turns, stop = [], threading.Event()

    def spin():
        while not stop.is_set():
            pass

    def nap():
        for _ in range(20):
            time.sleep(0.001)
        turns.append("thread")

    def switch():
        for _ in range(100_000):
            gort.yield_now()
        while not turns:
            gort.yield_now()

    threads = [threading.Thread(target=function) for function in [spin] * spinners + [nap]]
    for thread in threads:
        thread.start()
    try:
        with gort.Group(timeout=60) as group:
            group.go(switch)
            group.go(switch)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.usefixtures("with_gil")
@pytest.mark.parametrize("goroutines", [1, 4])
@pytest.mark.parametrize("switch", ["gort.yield_now()", "gort.sleep(1e-6)", "time.sleep(0)", "time.sleep(1e-4)"])
def test_a_thread_gets_turns_beside_goroutines_that_compute_between_switches(switch, goroutines):
    """Progress is counted in the goroutines' steps, so a slow machine does not matter."""
    script = f"""
        sys.setswitchinterval(0.0005)
        naps = []
        def nap():
            for _ in range(40):
                time.sleep(0.0001)
                naps.append(None)
        def compute():
            for _ in range(4000 // {goroutines}):
                if len(naps) < 40:
                    sum(range(20_000))
                    {switch}
        def main():
            with gort.Group() as group:
                for _ in range({goroutines}):
                    group.go(compute)
                threading.Thread(target=nap).start()
            return len(naps)
        print(gort.run(main))
    """
    assert run_script(script) == (0, "40\n", "")


def test_a_goroutine_imports_extension_modules_while_others_compute():
    """Without a GIL, each such import stops the world, and turns the GIL on for a moment."""
    script = """
        import importlib.util
        spec = importlib.util.find_spec("_heapq")
        def spin(until):
            while not until:
                sum(range(200_000))
                gort.yield_now()
        def main():
            until = []
            for _ in range(4):
                gort.go(spin, until)
            for _ in range(50):
                importlib.util.module_from_spec(spec)
                gort.yield_now()
            until.append(True)
        gort.run(main)
    """
    assert run_script(script) == (0, "", "")


@pytest.mark.usefixtures("one_loop")
@pytest.mark.parametrize("make_lock", [threading.Lock, threading.RLock])
@pytest.mark.parametrize("goroutines", [2, 3, 6])
@in_run
def test_goroutines_that_retake_a_threading_lock_at_once_all_get_it(make_lock, goroutines):
    lock, turns = make_lock(), [0] * goroutines

    def retake(index):
        while min(turns) < 3:
            with lock:
                turns[index] += 1
                time.sleep(0.002)

    with gort.Group(timeout=20) as group:
        for index in range(goroutines):
            group.go(retake, index)
    assert min(turns) >= 3


@in_run
def test_a_threading_lock_is_neither_lost_nor_shared_when_its_waiters_give_up():
    lock, holders = threading.Lock(), []

    def contend(seed):
        chance = random.Random(seed)
        for _ in range(300):
            if lock.acquire(timeout=chance.random() / 1000):
                holders.append(seed)
                time.sleep(chance.random() / 3000)
                assert holders == [seed]
                holders.clear()
                lock.release()

    with gort.Group(timeout=60) as group:
        for seed in range(6):
            group.go(contend, seed)
        group.go(gort.blocking, contend, 6)
    assert not lock.locked()


@pytest.mark.parametrize(
    ("new", "take", "give"),
    [
        ("gort.Semaphore(1)", "it.acquire()", "it.release()"),
        ("gort.Mutex()", "it.lock()", "it.unlock()"),
        ("gort.Chan(1)", "it.send(0)", "it.recv()"),
    ],
)
def test_the_main_thread_keeps_its_place_in_a_long_line(new, take, give):
    script = f"""
        it, turns = {new}, []
        def hold():
            while len(turns) < 60:
                {take}
                turns.append(None)
                time.sleep(0.03)
                {give}
        for _ in range(5):
            threading.Thread(target=hold, daemon=True).start()
        time.sleep(0.05)
        before = len(turns)
        {take}
        print(len(turns) - before < 30)
    """
    assert run_script(script) == (0, "True\n", "")


@pytest.mark.usefixtures("one_loop")
@in_run
def test_a_cancelled_main_goroutine_gets_a_mutex_that_others_retake():
    mutex, has_had_it = gort.Mutex(), []

    def retake():
        while not has_had_it:
            with mutex:
                gort.sleep(0.06)

    with gort.Group(timeout=20) as group:
        group.go(retake)
        gort.yield_now()
        with gort.Group() as inner:
            inner.cancel()
            with mutex:
                has_had_it.append(True)
    assert has_had_it
