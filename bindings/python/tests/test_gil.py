"""Loops and threads all get their turns at the GIL."""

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
@in_run
def test_a_busy_thread_and_a_busy_loop_both_make_progress():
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

    threads = [threading.Thread(target=function) for function in (spin, nap)]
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
