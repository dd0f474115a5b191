"""What `make bench-mesh` times. The head has no CPUs, so all of it crosses from one Pod to another."""

import random
import socket
import statistics
import subprocess
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from scenario import until_stopped
from work import LARGE, connect, get

# A batch or an object takes about a quarter of a second, so their medians need a longer spell than a call's.
SHORT_SPELL_SECONDS = 2
SPELL_SECONDS = 6

# Ray sends this in 32 chunks, and each takes the next of its connections.
MEDIUM = 160 * 2**20
# Ray puts anything smaller than 100 KiB into the call itself.
SMALL = 200_000


@ray.remote
def nothing():
    pass


@ray.remote(num_cpus=1)
class Partner:
    def nothing(self):
        pass

    def size(self, data):
        return len(data)

    def put(self, size):
        return [ray.put(bytes(size))]

    def fetch(self, refs):
        return sum(len(data) for data in get(refs))

    def call(self, others, count):
        return len(get([other.nothing.remote() for _ in range(count) for other in others]))

    def join(self, rank, address):
        import torch

        self.values = torch.ones(2**24)
        torch.distributed.init_process_group("gloo", f"tcp://{address}:29500", rank=rank, world_size=2)

    def reduce(self):
        import torch

        torch.distributed.all_reduce(self.values, torch.distributed.ReduceOp.MAX)
        return self.values.nbytes


def durations(work, prepare=lambda: None, seconds=SPELL_SECONDS):
    """The seconds that each call of `work` takes, for one spell. The first call is a warm-up."""
    work(prepare())
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        argument = prepare()
        start = time.perf_counter()
        work(argument)
        yield time.perf_counter() - start


def round_trips(partner):
    return durations(lambda _: get(partner.nothing.remote()), seconds=SHORT_SPELL_SECONDS)


def transfers(partner, size, seconds=SPELL_SECONDS):
    data = bytes(size)
    return list(durations(lambda ref: get(partner.size.remote(ref)), lambda: ray.put(data), seconds))


def partners_on(nodes, **options):
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    return [Partner.options(num_cpus=0, scheduling_strategy=place, **options).remote() for place in places]


def first_task():
    connect()
    get(nothing.remote())


def calls():
    """Returns tasks a second, and an actor's round trip in milliseconds."""
    connect()
    batch = statistics.median(durations(lambda _: get([nothing.remote() for _ in range(500)])))
    return f"{500 / batch} {1000 * statistics.median(round_trips(Partner.remote()))}"


def objects():
    """Returns megabytes a second, and the gigabytes that were moved."""
    connect()
    seconds = transfers(Partner.remote(), LARGE)
    return f"{LARGE / 1e6 / statistics.median(seconds)} {(len(seconds) + 1) * LARGE / 1e9}"


def objects_after_churn():
    """Opens 40 other connections and closes 16. When it is stopped, returns the seconds of one transfer."""
    connect()
    worker = next(node for node in ray.nodes() if "CPU" in node["Resources"])
    raylet = (worker["NodeManagerAddress"], worker["NodeManagerPort"])
    others = [socket.create_connection(raylet) for _ in range(40)]
    for connection in others:
        # The raylet answers the start of HTTP/2, which shows that both sidecars have the connection.
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
        assert connection.recv(99)
    for connection in random.sample(others, 16):
        connection.close()
    partner = Partner.remote()
    large = ray.put(bytes(MEDIUM))
    # These make Ray open its connections before the clock starts.
    get([partner.size.remote(ray.put(bytes(SMALL))) for _ in range(16)])
    for _ in until_stopped(pause=1):
        pass
    start = time.perf_counter()
    get(partner.size.remote(large))
    return time.perf_counter() - start


def keep_busy(cores):
    """Spins at the niceness of Ray's tasks."""
    spin = ["nice", "-n15", "sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(spin) for _ in range(int(cores))]
    for _ in until_stopped(pause=1):
        pass
    for loop in loops:
        loop.kill()


def while_busy():
    """Returns megabytes a second, and an actor's mean round trip in milliseconds."""
    connect()
    partner = Partner.remote()
    transfer = statistics.median(transfers(partner, MEDIUM, SHORT_SPELL_SECONDS))
    return f"{MEDIUM / 1e6 / transfer} {1000 * statistics.mean(round_trips(partner))}"


def all_to_all():
    """Returns megabytes a second and calls a second, where an actor on each node uses every other."""
    connect()
    partners = partners_on(ray.nodes(), max_concurrency=2)
    size, count, pairs = 4_000_000, 20, len(partners) * (len(partners) - 1)

    def for_the_others(items):
        return [(partner, items[:index] + items[index + 1 :]) for index, partner in enumerate(partners)]

    def put():
        return [ref for [ref] in get([partner.put.remote(size) for partner in partners])]

    def fetch(refs):
        get([partner.fetch.remote(others) for partner, others in for_the_others(refs)])

    def call(_):
        get([partner.call.remote(others, count) for partner, others in for_the_others(partners)])

    fetching, calling = statistics.median(durations(fetch, put)), statistics.median(durations(call))
    return f"{pairs * size / 1e6 / fetching} {pairs * count / calling}"


def all_reduce():
    workers = [node for node in ray.nodes() if "CPU" in node["Resources"]]
    ranks = partners_on(workers)
    get([each.join.remote(rank, workers[0]["NodeManagerAddress"]) for rank, each in enumerate(ranks)])
    size = get([each.reduce.remote() for each in ranks])[0]
    reducing = durations(lambda _: get([each.reduce.remote() for each in ranks]), seconds=SHORT_SPELL_SECONDS)
    return size / 1e6 / statistics.median(reducing)


def shuffle():
    ray.data.DataContext.get_current().enable_progress_bars = False
    rows = ray.data.range_tensor(20_000, shape=(1000,), override_num_blocks=8).materialize()
    shuffling = durations(lambda _: rows.random_shuffle().materialize(), seconds=SHORT_SPELL_SECONDS)
    return rows.size_bytes() / 1e6 / statistics.median(shuffling)


def libraries():
    """Returns the megabytes a second that Gloo reduces and that Ray Data shuffles, between two workers."""
    connect()
    return f"{all_reduce()} {shuffle()}"
