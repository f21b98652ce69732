"""What the programs share. Each takes NAME SCALE and prints NAME VALUE UNIT CHECKSUM, as the runner expects."""

import contextlib
import resource
import socket
import sys
import time

CONNECTIONS = 128
#: How many are started before any is joined, in the spawn workload.
BATCH = 100


def resident_kib():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 1024


#: Each workload's count at scale 1, its unit, and what it measures in that unit.
WORKLOADS = {
    "pingpong": (500_000, "ns", time.perf_counter_ns),
    "yield": (1_000_000, "ns", time.perf_counter_ns),
    "spawn": (200_000, "ns", time.perf_counter_ns),
    "alive": (100_000, "us", lambda: time.perf_counter() * 1e6),
    "parked": (100_000, "KiB", resident_kib),
    "echo": (100_000, "cpu-us", lambda: time.process_time() * 1e6),
    "spread": (200, "us", lambda: time.perf_counter() * 1e6),
}

name, scale = sys.argv[1:]
count = max(1, round(WORKLOADS[name][0] * float(scale) / BATCH)) * BATCH
_, _unit, _read = WORKLOADS[name]
_value = None


@contextlib.contextmanager
def measuring():
    global _value
    before = _read()
    yield
    _value = (_read() - before) / count


def report(checksum):
    print(name, _value, _unit, checksum)


def listen():
    listener = socket.create_server(("127.0.0.1", 0), backlog=CONNECTIONS)
    print("load", listener.getsockname()[1], CONNECTIONS, count, flush=True)
    return listener


def echo_all(connection):
    total = 0
    with connection:
        while data := connection.recv(2048):
            connection.sendall(data)
            total += len(data)
    return total


def compute(seed):
    # Without a GIL, each load of a large constant writes to a reference count that all cores share.
    modulus = 1_000_003
    for _ in range(30_000):
        seed = (seed * 31 + 7) % modulus
    return seed
