import signal

import pytest

import gort

# A shell starts background jobs with Ctrl-C ignored, and the scripts of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def one_loop():
    """For tests of the order in which goroutines run, which a free-threaded build's several loops do not have."""
    previous = gort.set_max_procs(1)
    yield
    gort.set_max_procs(previous)
