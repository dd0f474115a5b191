"""What `make bench-mesh` times. The head has no CPUs, so all of it crosses from one Pod to another."""

import statistics
import time

import ray

from work import LARGE, connect, get

SPELL_SECONDS = 2
# A batch takes about a quarter of a second, so its median needs a longer spell.
BATCH_SPELL_SECONDS = 6


@ray.remote
def nothing():
    pass


@ray.remote(num_cpus=1)
class Partner:
    def nothing(self):
        pass

    def size(self, data):
        return len(data)


def durations(work, prepare=lambda: None, seconds=SPELL_SECONDS):
    """The seconds that each call of `work` takes, for one spell. The first call is a warm-up."""
    work(prepare())
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        argument = prepare()
        start = time.perf_counter()
        work(argument)
        yield time.perf_counter() - start


def measure():
    """Returns tasks a second, an actor's round trip in milliseconds, and megabytes a second."""
    connect()
    batches = durations(lambda _: get([nothing.remote() for _ in range(500)]), seconds=BATCH_SPELL_SECONDS)
    batch = statistics.median(batches)
    partner = Partner.remote()
    round_trip = statistics.median(durations(lambda _: get(partner.nothing.remote())))
    data = bytes(LARGE)
    transfer = statistics.median(durations(lambda ref: get(partner.size.remote(ref)), lambda: ray.put(data)))
    return f"{500 / batch} {1000 * round_trip} {LARGE / 1e6 / transfer}"
