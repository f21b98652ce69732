"""What the tests share."""

import contextlib
import functools
import mmap
import subprocess
import sys
import textwrap
import time

import gort

IS_FREE_THREADED = "t" in sys.abiflags
#: Longer than any test may take: a wait this long ends only by cancellation.
FOREVER = 3600


def stacks_allowed(wanted):
    """Without guard regions, each goroutine counts for four of the process's mappings."""
    guard_install = 102
    try:
        with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
            page.madvise(guard_install)
    except OSError:
        with open("/proc/sys/vm/max_map_count") as limit:
            return min(wanted, int(limit.read()) // 5)
    return wanted


def in_run(test):
    """Runs a test as the function of a `gort.run`."""

    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        gort.run(test, *args, **kwargs)

    return wrapper


@contextlib.contextmanager
def takes(at_least=0.0, at_most=5.0):
    start = time.monotonic()
    yield
    assert at_least <= time.monotonic() - start <= at_most


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        gort.sleep(0.002)


def start_script(source, *arguments):
    """Starts a script, which has these modules imported, in an interpreter of its own."""
    source = "import gort, os, signal, sys, threading, time\ngort.set_stall_warning(None)\n" + textwrap.dedent(source)
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-u", "-c", source, *arguments], stdout=pipe, stderr=pipe, text=True)


def finish(process, timeout=60):
    """Its status, output and errors. If it hangs, the test's output shows where."""
    with process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt 30"]
            subprocess.run([*gdb, "-p", str(process.pid)], check=False)
            raise
        finally:
            process.kill()
    return process.returncode, output, errors


def run_script(source, *arguments):
    return finish(start_script(source, *arguments))


class Token:
    """An object that can be weakly referenced."""
