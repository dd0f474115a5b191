"""Programs that work outside a mesh, and that a proxy can break. They need two workers."""

import concurrent.futures
import contextlib
import ipaddress
import itertools
import os
import pathlib
import re
import signal
import socket
import subprocess
import sys
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from work import connect, get

# A raylet rewrites its state file every 10 s, so two readings this far apart come from different dumps.
DUMP_SECONDS = 12
LATE_SECONDS = 8


def workers():
    """Connects, and returns the options that put a task or an actor on each worker."""
    connect()
    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
    assert len(nodes) == 2, nodes
    return [
        {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}
        for node in nodes
    ]


def run_on(worker, function, *arguments):
    return get(ray.remote(function).options(**worker).remote(*arguments))


def own_ip():
    return socket.gethostbyname(socket.gethostname())


def leave_objects_behind():
    """A job that ends while it owns an object on each worker, which the other worker has copied."""
    first, second = workers()
    make = ray.remote(lambda: bytes(10_000_000))
    objects = [make.options(**worker).remote() for worker in (first, second)]
    for worker in (first, second):
        assert run_on(worker, lambda *blobs: sum(map(len, blobs)), *objects) == 20_000_000
    # An orderly exit would release the objects first.
    os._exit(0)


def raylet_figures():
    """Returns how often this node's raylet has called the owners of objects, and the bytes that it pins."""
    state = pathlib.Path("/tmp/ray/session_latest/logs/debug_state.txt").read_text()
    calls = 0
    for method in ("PubsubLongPolling", "UpdateObjectLocationBatch"):
        calls += sum(map(int, re.findall(rf"CoreWorkerService\.grpc_client\.{method} - (\d+) ", state)))
    return calls, sum(map(int, re.findall(r"pinned objects size: (\d+)", state)))


def a_finished_job_goes_quiet():
    """The raylets learn from a refused call that a driver has gone. Otherwise they call it for ever."""
    nodes = workers()
    subprocess.run([sys.executable, "/scripts/checks.py", "programs.leave_objects_behind"], check=True)
    ended = time.monotonic()
    readings = []
    while len(readings) < 5:
        time.sleep(DUMP_SECONDS)
        figures = [run_on(node, raylet_figures) for node in nodes]
        calls, pinned = map(sum, zip(*figures, strict=True))
        if readings and 0 < calls <= readings[-1][0] + 2 and pinned == 0:
            return f"quiet {time.monotonic() - ended:.1f} s after the job"
        readings.append((calls, pinned))
    raise AssertionError(f"the calls and the pinned bytes were {readings}")


@ray.remote
class Process:
    """One worker process, in which the caller runs what it likes."""

    def __init__(self):
        self.kept = []

    def run(self, function, *arguments):
        return function(*arguments)

    def keep(self, function, *arguments):
        self.kept.append(function(*arguments))


def seconds_until(error, references):
    """The reference is in a list so that Ray passes it on unresolved."""
    start = time.monotonic()
    with contextlib.suppress(error):
        get(references, timeout=40)
        raise AssertionError(f"no {error.__name__}")
    return time.monotonic() - start


def a_dead_owner_is_reported():
    owner, borrower = (Process.options(**worker).remote() for worker in workers())
    get(borrower.run.remote(os.getpid))
    lent = get(owner.run.remote(lambda: [ray.put(bytes(1_000_000))]))
    actor = seconds_until(ray.exceptions.RayActorError, [owner.run.remote(os._exit, 1)])
    borrowed = get(borrower.run.remote(seconds_until, ray.exceptions.ObjectLostError, lent))
    measured = f"the actor after {actor:.1f} s, and its object after {borrowed:.1f} s"
    assert max(actor, borrowed) < 10, measured
    return measured


def a_dead_node_is_reported():
    """Its tasks run again on the other worker, and the objects that it owned are lost."""
    owner, borrower = (Process.options(**worker).remote() for worker in workers())
    lent = get(owner.run.remote(lambda: [ray.put(bytes(1_000_000))]))
    tasks = [ray.remote(lambda: time.sleep(2)).remote() for _ in range(8)]
    ray.wait(tasks)
    owner.run.remote(lambda: os.kill(os.getppid(), signal.SIGKILL))
    seconds_until(ray.exceptions.RayActorError, [owner.run.remote(time.sleep, 40)])
    borrowed = get(borrower.run.remote(seconds_until, ray.exceptions.ObjectLostError, lent))
    get(tasks)
    return f"its object after {borrowed:.1f} s"


def a_node_address_is_an_ip(*pod_ips):
    addresses = [run_on(worker, lambda: ray.util.get_node_ip_address()) for worker in workers()]
    assert set(map(ipaddress.ip_address, addresses)) == set(map(ipaddress.ip_address, pod_ips)), addresses
    return " ".join(addresses)


def a_node_resource_has_the_pod_ip():
    address = run_on(workers()[0], own_ip)
    assert run_on({"resources": {f"node:{address}": 0.001}}, own_ip) == address
    return address


def bind_free_ports(first, count):
    sockets = []
    for port in itertools.count(first):
        with contextlib.suppress(OSError):
            sockets.append(socket.create_server(("", port)))
        if len(sockets) == count:
            return sockets


def actors_start_beside_110_others(first_port):
    """Sockets stand in for the others, which a small machine could not run."""
    worker = workers()[0]
    others = Process.options(**worker).remote()
    get(others.keep.remote(bind_free_ports, int(first_port), 110))
    start = time.monotonic()
    actors = [Process.options(**worker).remote() for _ in range(4)]
    assert len(set(get([actor.run.remote(os.getpid) for actor in actors]))) == len(actors)
    return f"started in {time.monotonic() - start:.1f} s"


def unused_address():
    with socket.socket() as probe:
        probe.bind(("", 0))
        return own_ip(), probe.getsockname()[1]


def reverse_late(port):
    time.sleep(LATE_SECONDS)
    with socket.create_server(("", port)) as server:
        connection, _ = server.accept()
        with connection:
            connection.sendall(connection.recv(99)[::-1])


def a_client_waits_for_a_port():
    """The client tries again only while `connect()` fails, which behind a sidecar it never does."""
    server = Process.options(**workers()[0]).remote()
    host, port = get(server.run.remote(unused_address))
    start = time.monotonic()
    served = server.run.remote(reverse_late, port)
    connection = None
    while connection is None:
        try:
            connection = socket.create_connection((host, port), timeout=40)
        except ConnectionRefusedError:
            time.sleep(0.2)
    connection.sendall(b"stressed")
    answer = connection.recv(99)
    assert answer == b"desserts", answer
    get(served)
    return f"answered after {time.monotonic() - start:.1f} s, by a server that was {LATE_SECONDS} s late"


def a_crashed_replica_holds_up_requests(transport, most_seconds):
    """By `grpc`, the handle calls a port that the kernel picked, which connect retries do not spare."""
    from ray import serve

    @serve.deployment(num_replicas=2, max_replicas_per_node=1, max_ongoing_requests=64)
    def replica(is_fatal):
        if is_fatal:
            os._exit(1)
        return socket.gethostname()

    def request(is_fatal):
        """Returns the seconds, and the Pod that answered, if one did."""
        start, pod = time.monotonic(), None
        with contextlib.suppress(Exception):
            pod = handle.remote(is_fatal).result(timeout_s=30)
        return time.monotonic() - start, pod

    workers()
    serve.start(proxy_location="Disabled")
    try:
        handle = serve.run(replica.bind(), route_prefix=None).options(_by_reference=transport != "grpc")
        before = {request(False)[1] for _ in range(40)}
        assert len(before) == 2 and None not in before, before
        with concurrent.futures.ThreadPoolExecutor(max_workers=50) as threads:
            futures = []
            for number in range(50):
                futures.append(threads.submit(request, number == 0))
                time.sleep(0.06)
        seconds, pods = zip(*(future.result() for future in futures), strict=True)
    finally:
        serve.shutdown()
    measured = f"the slowest request took {max(seconds):.1f} s, and {pods.count(None)} of {len(pods)} failed"
    assert pods[0] is None and any(pods) and max(seconds) <= int(most_seconds), measured
    return measured
