"""Signals, fork, exit, and the warning about a goroutine that holds its loop."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from support import IS_FREE_THREADED, finish, in_run, run_script, start_script

import gort


def interrupt(script, number=signal.SIGINT, times=1):
    """Sends the signal each time that the script prints "ready"."""
    process = start_script(script)
    try:
        for _ in range(times):
            assert process.stdout.readline() == "ready\n"
            time.sleep(0.1)
            process.send_signal(number)
    finally:
        status, output, errors = finish(process, timeout=20)
    return status, sorted(output.split()), errors


@pytest.mark.parametrize(
    "wait",
    [
        "gort.Chan().recv()",
        "time.sleep(60)",
        "threading.Event().wait()",
        "worker.join()",
        "group = gort.WaitGroup(); group.add(); group.wait()",
        "mutex = gort.Mutex(); mutex.lock(); mutex.lock()",
        "with gort.Group() as group: group.go(gort.sleep, 60)",
        "while True: pass",
        "while True: gort.yield_now()",
    ],
)
def test_ctrl_c_interrupts_main_and_cancels_the_rest(wait):
    status, output, errors = interrupt(f"""
        def work():
            try:
                time.sleep(60)
            except gort.Cancelled:
                os.write(1, b"worker\\n")
                raise
        def main():
            worker = gort.go(work)
            try:
                print("ready")
                {wait}
            except KeyboardInterrupt:
                os.write(1, b"main\\n")
                raise
        gort.run(main)
    """)
    assert (status, output) == (-signal.SIGINT, ["main", "worker"])
    assert (errors.count("Traceback"), errors.splitlines()[-1]) == (1, "KeyboardInterrupt")


@pytest.mark.parametrize("step", ["pass", "gort.yield_now()", "time.sleep(60)"])
def test_ctrl_c_stops_goroutines_that_outlive_main(step):
    status, output, errors = interrupt(f"""
        def spin():
            try:
                while True:
                    {step}
            finally:
                os.write(1, b"finally\\n")
        def main():
            for _ in range(3):
                gort.go(spin)
            print("ready")
        gort.run(main)
    """)
    assert (status, output, errors.splitlines()[-1]) == (-signal.SIGINT, ["finally"] * 3, "KeyboardInterrupt")


def test_a_second_ctrl_c_exits():
    script = """
        def main():
            try:
                print("ready")
                gort.sleep(60)
            finally:
                with gort.shield():
                    print("ready")
                    gort.go(gort.sleep, 60)
        gort.run(main)
    """
    assert interrupt(script, times=2) == (-signal.SIGINT, [], "")


@pytest.mark.parametrize(
    "wait",
    [
        "gort.Chan().recv()",
        "gort.sleep(60)",
        "gort.Semaphore(1).acquire() or gort.select()",
        "cond = gort.Cond(mutex := gort.Mutex()); mutex.lock(); cond.wait()",
    ],
)
def test_ctrl_c_interrupts_a_wait_outside_run(wait):
    status, _, errors = interrupt(f"print('ready'); {wait}")
    assert (status, errors.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


def test_a_long_wait_outside_run_hears_of_any_signal_and_passes_it_on_to_the_wakeup_descriptor():
    script = """
        import _thread
        ends, channel = os.pipe2(os.O_NONBLOCK), gort.Chan(1)
        signal.set_wakeup_fd(ends[1])
        signal.signal(signal.SIGUSR1, lambda *_: channel.send("handled"))
        descriptors = os.listdir("/proc/self/fd")
        for send in (signal.raise_signal, _thread.interrupt_main):
            threading.Timer(0.1, send, [signal.SIGUSR1]).start()
            print(channel.recv(), os.read(ends[0], 9) == bytes([signal.SIGUSR1]))
        print(signal.set_wakeup_fd(-1) == ends[1], os.listdir("/proc/self/fd") == descriptors)
    """
    assert run_script(script) == (0, "handled True\nhandled True\nTrue True\n", "")


@pytest.mark.parametrize(
    "wait", ["gort.sleep(0.4)", "gort.Timer(0.4).recv()", "gort.select(gort.Timer(0.4).receiving())"]
)
def test_a_signal_does_not_shorten_a_wait_outside_run(wait):
    script = f"""
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        start = time.monotonic()
        {wait}
        print(time.monotonic() - start >= 0.4)
    """
    assert run_script(script) == (0, "True\n", "")


def test_ctrl_c_interrupts_a_wait_outside_run_after_the_wakeup_descriptor_was_closed():
    status, _, errors = interrupt("""
        ends = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(ends[1])
        os.close(ends[0]), os.close(ends[1])
        print("ready")
        gort.Chan().recv()
    """)
    assert (status, errors.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


def test_children_are_forked_while_other_threads_begin_blocking_calls():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def churn():
            while True:
                gort.check_cancelled()
                gort.blocking(int)
        def fork():
            if (child := os.fork()) == 0:
                os._exit(0)
            try:
                with gort.Group(timeout=20):
                    assert os.waitpid(child, 0)[1] == 0
            except TimeoutError:
                os.kill(child, signal.SIGKILL)
                raise
        def main():
            with gort.Group() as group:
                for _ in range(16):
                    group.go(churn)
                deadline = time.monotonic() + 2
                while time.monotonic() < deadline:
                    fork()
                group.cancel()
        gort.run(main)
    """
    assert run_script(script) == (0, "", "")


def test_goroutines_begin_while_another_is_parked_in_a_fork_handler():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        gort.set_max_procs(1)
        os.register_at_fork(before=lambda: time.sleep(0.05))
        def begin_others():
            time.sleep(0.01)
            gort.go(time.sleep, 0).join()
        def main():
            gort.go(begin_others)
            start = time.monotonic()
            if (child := os.fork()) == 0:
                os._exit(0)
            print(os.waitpid(child, 0)[1], time.monotonic() - start < 4)
        gort.run(main)
    """
    assert run_script(script) == (0, "0 True\n", "")


def test_a_child_is_forked_while_a_goroutine_changes_threadings_table():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def hold(held, forked):
            threading.current_thread()
            with threading._active_limbo_lock:
                held.close()
                forked.recv()
        def main():
            held, forked = gort.Chan(), gort.Chan()
            gort.go(hold, held, forked)
            list(held)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(gort.run(lambda: gort.go(threading.current_thread).join()) is None)
            forked.send(None)
            print(os.waitpid(child, 0)[1])
        gort.run(main)
    """
    assert run_script(script) == (0, "0\n", "")


def test_a_child_that_is_forked_during_a_wait_outside_run_has_the_programs_wakeup_descriptor():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        channel = gort.Chan()
        def fork():
            if (child := os.fork()) == 0:
                os._exit(signal.set_wakeup_fd(-1) != -1)
            channel.send(os.waitpid(child, 0)[1])
        threading.Timer(0.1, fork).start()
        print(channel.recv())
    """
    assert run_script(script) == (0, "0\n", "")


def test_a_handler_runs_while_main_is_parked_and_may_use_gort():
    script = """
        def main():
            channel = gort.Chan()
            signal.signal(signal.SIGINT, lambda number, frame: gort.go(channel.send, number))
            for _ in range(2):
                print("ready")
                assert channel.recv() == signal.SIGINT
        gort.run(main)
    """
    assert interrupt(script, times=2) == (0, [], "")


def test_a_handler_that_exits_cancels_everything_and_runs_defers():
    script = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        def work():
            gort.defer(print, "deferred")
            print("ready")
            gort.Chan().recv()
        gort.run(lambda: gort.go(work).join())
    """
    assert interrupt(script, signal.SIGTERM) == (0, ["deferred"], "")


@pytest.mark.parametrize("place", ["fork()", "gort.go(fork).join()"])
def test_a_forked_child_has_only_the_goroutine_that_forked(place):
    status, output, errors = run_script(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        parent = os.getpid()
        def tick():
            while os.getpid() == parent:
                time.sleep(0.001)
            print("the parent's goroutine ran in the child")
        def fork():
            with gort.Group() as group, threading.RLock():
                ticker = group.go(tick)
                gort.sleep(0.01)
                if (child := os.fork()) == 0:
                    gort.sleep(0.03)
                    signal.signal(signal.SIGINT, lambda *_: None)
                    signal.raise_signal(signal.SIGINT)
                    print(gort.run(lambda: gort.go(lambda: time.sleep(0.01) or "child").join()))
                    sys.exit(7)
                print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
                ticker.cancel()
        gort.run(lambda: {place})
    """)
    assert (status, output, errors) == (0, "child\n7\n", "")


def test_a_process_pool_works_from_goroutines():
    script = """
        import concurrent.futures, multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def main():
            with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
                calls = [gort.go(lambda n: pool.submit(gort.run, abs, -n).result(), n) for n in range(5)]
                return [call.join() for call in calls]
        print(gort.run(main))
    """
    assert run_script(script) == (0, "[0, 1, 2, 3, 4]\n", "")


EXIT_ROUNDS = """
    import ctypes, random, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    callback = ctypes.CFUNCTYPE(None)(lambda: time.sleep(0.0001))
    def work(step):
        while True:
            step()
    def main():
        for step in callback, gort.yield_now, lambda: gort.go(int).join(), lambda: gort.blocking(callback):
            gort.go(work, step)
        # Its thread states are made and deleted, not used again.
        gort.go(work, lambda: gort.go(sys.set_coroutine_origin_tracking_depth, 1).join())
        started.send(None)
    sys.setswitchinterval(0.0002)
    for seed in range(int(sys.argv[1])):
        # The first rounds have no hooks yet, and the others save the time of installing them.
        if seed == 20:
            gort.run(int)
        if os.fork() == 0:
            started = gort.Chan()
            first = (started.send, None) if seed < 10 else (gort.run, main)
            threading.Thread(target=first[0], args=first[1:], daemon=True).start()
            threading.Thread(target=work, args=(lambda: gort.sleep(0.0001),), daemon=True).start()
            if seed >= 10:
                threading.Thread(target=work, args=(lambda: gort.run(callback),), daemon=True).start()
            started.recv()
            time.sleep(random.Random(seed).random() / 500)
            break
        if status := os.wait()[1]:
            sys.exit(f"round {seed} ended with status {status}")
"""


def test_the_interpreter_exits_while_goroutines_run_callbacks():
    assert finish(start_script(EXIT_ROUNDS, "200"), timeout=110) == (0, "", "")


def test_exit_handlers_may_use_gort_and_later_code_gets_an_error():
    script = """
        import atexit
        def use(name):
            print(gort.run(lambda: gort.go(gort.blocking, str, name).join()))
        class Last:
            def __del__(self, run=gort.run, write=os.write, error=RuntimeError):
                try:
                    run(int)
                except error:
                    write(1, b"refused\\n")
        last = Last()
        atexit.register(use, "handler")
        if sys.version_info >= (3, 15):
            atexit.register(threading.Thread(target=lambda: time.sleep(0.1) or gort.run(gort.blocking, int)).start)
    """
    assert run_script(script) == (0, "handler\nrefused\n", "")


@pytest.mark.usefixtures("one_loop")
def test_a_goroutine_that_holds_its_loop_gets_a_warning_with_its_stack():
    def hog(until):
        while not until():
            pass

    def main(caught):
        deadline = time.monotonic() + 0.4
        hog(lambda: time.monotonic() > deadline)
        assert not caught, "it held up nobody"
        gort.go(hog, lambda: caught or time.monotonic() > deadline + 20)
        gort.sleep(0.01)

    previous = gort.set_stall_warning(0.1)
    try:
        with pytest.warns(gort.StallWarning, match=r"(?s)gort\.blocking.* is running\n.*at \S*hog \(") as caught:
            gort.run(main, caught.list)
    finally:
        gort.set_stall_warning(previous)
    assert len(caught) == 1


def test_an_idle_run_makes_no_wake_ups():
    script = """
        import resource
        def main():
            gort.sleep(0.5)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
            gort.go(gort.sleep, 1.5).join()
            print(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before)
        gort.run(main)
    """
    assert int(run_script(script)[1]) < 20


def test_runs_leave_no_descriptors_or_threads_behind():
    def count():
        gort.run(lambda: gort.go(int).join())
        time.sleep(0.001)
        return len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))

    before = max(count() for _ in range(5))
    assert min([count() for _ in range(100)][-10:]) <= before


@in_run
def test_goroutines_use_every_processor_only_without_a_gil():
    threads = {gort.go(threading.get_native_id).join() for _ in range(4 * gort.set_max_procs(0))}
    assert len(threads) == (gort.set_max_procs(0) if IS_FREE_THREADED else 1)


def test_memory_stays_flat():
    script = """
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * 4096
        local = threading.local()
        def work(channel, number):
            if number % 50 == 0:
                local.thread = threading.current_thread()
            channel.send(bytes(100))
        def batch():
            for _ in range(100):
                channel = gort.Chan(500)
                with gort.Group() as group:
                    for number in range(500):
                        group.go(work, channel, number)
        def main():
            batch()
            before = resident()
            for _ in range(5):
                batch()
            print(resident() - before)
        gort.run(main)
    """
    assert int(run_script(script)[1]) < 250_000 * 32


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("import os; os.environ['GORT_LIBRARY'] = '/no/such/library'", "/no/such/library"),
        ("import sys; sys.version_info = (3, 16)", "needs CPython 3.11 to 3.15"),
        ("import sys; sys.implementation.name = 'other'", "needs CPython 3.11 to 3.15, not other"),
    ],
)
def test_what_cannot_work_is_refused_at_import(setup, message):
    result = subprocess.run([sys.executable, "-c", setup + "; import gort"], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].startswith("ImportError")
    assert message in result.stderr.splitlines()[-1]
