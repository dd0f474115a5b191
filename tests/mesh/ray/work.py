"""Work for Ray. The head has no CPUs, so whatever asks for one runs on a worker, across the sidecars."""

import asyncio
import contextlib
import os
import pathlib
import socket
import ssl
import tempfile
import time
import urllib.error
import urllib.request

import ray

from scenario import until_stopped

TIMEOUT = 90
LARGE = 200_000_000


@ray.remote(max_retries=0)
def node_id():
    return ray.get_runtime_context().get_node_id()


@ray.remote(num_cpus=1, max_concurrency=5000)
class Gate:
    def __init__(self):
        self.arrived = 0
        self.opened = asyncio.Event()

    async def wait(self):
        self.arrived += 1
        await self.opened.wait()

    async def count(self):
        return self.arrived

    async def open(self):
        self.opened.set()


def connect():
    ray.init(address="auto", ignore_reinit_error=True, log_to_driver=False)


def get(refs, timeout=TIMEOUT):
    return ray.get(refs, timeout=timeout)


def tasks(timeout=TIMEOUT):
    """Returns the addresses that the nodes which ran them advertise."""
    connect()
    ran_on = set(get([node_id.remote() for _ in range(20)], float(timeout)))
    assert ray.get_runtime_context().get_node_id() not in ran_on, "a task ran beside its driver"
    return " ".join(node["NodeManagerAddress"] for node in ray.nodes() if node["NodeID"] in ran_on)


def tasks_after(signal):
    """Runs the tasks once the file `signal` exists."""
    while not pathlib.Path(signal).exists():
        time.sleep(0.2)
    return tasks()


def place_on(address, patience):
    """Asks for a bundle on one node as vLLM does, and says whether it came to run a task."""
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    connect()
    group = ray.util.placement_group([{"CPU": 1, f"node:{address}": 0.001}])
    if not group.wait(float(patience)):
        return "pending"
    get(node_id.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group)).remote())
    return "scheduled"


def crashes():
    """Ray notices that a process has died, though a sidecar may go on trying to connect to its port."""

    @ray.remote(num_cpus=1)
    class Owner:
        def lend(self):
            return [ray.put(bytes(1_000_000))]

        def crash(self):
            os._exit(1)

    def assert_fails(call, error):
        with contextlib.suppress(error):
            get(call)
            raise AssertionError(f"no {error.__name__}")

    connect()
    assert_fails(ray.remote(max_retries=1)(lambda: os._exit(1)).remote(), ray.exceptions.WorkerCrashedError)
    owner = Owner.remote()
    (borrowed,) = get(owner.lend.remote())
    assert_fails(owner.crash.remote(), ray.exceptions.RayActorError)
    assert_fails(owner.lend.remote(), ray.exceptions.RayActorError)
    assert_fails(borrowed, ray.exceptions.OwnerDiedError)
    return tasks()


def large_objects():
    connect()
    assert get(ray.remote(len_of).remote(ray.put(bytes(LARGE)))) == LARGE
    assert len(get(ray.remote(lambda: bytes(LARGE)).remote())) == LARGE


def len_of(data):
    return len(data)


def held_calls(count="3000", patience=TIMEOUT):
    """Returns how many of the calls arrived while all were held open."""
    connect()
    gate = Gate.remote()
    get(gate.count.remote())
    calls = [gate.wait.remote() for _ in range(int(count))]
    # Another process has a connection of its own, which the held calls cannot block.
    ask = ray.remote(lambda gate: ray.get(gate.count.remote()))
    deadline = time.monotonic() + float(patience)
    while (arrived := get(ask.remote(gate))) < len(calls) and time.monotonic() < deadline:
        time.sleep(0.2)
    if arrived == len(calls):
        get([gate.open.remote(), *calls])
    ray.kill(gate)
    return arrived


def serve_requests():
    from ray import serve

    import shop

    connect()
    handle = serve.run(shop.app)
    assert handle.remote().result(timeout_s=TIMEOUT) != socket.getfqdn()
    assert (
        urllib.request.urlopen("http://localhost:8000", timeout=TIMEOUT).read().decode() != socket.getfqdn()
    )
    serve.shutdown()


def everything():
    """Also uploads a runtime_env, and reads the state and logs that the agents serve."""
    from ray.util import state

    folder = pathlib.Path(tempfile.mkdtemp())
    (folder / "note").write_text("uploaded")
    runtime_env = {"working_dir": str(folder), "env_vars": {"COLOUR": "teal"}}
    ray.init(address="auto", runtime_env=runtime_env, log_to_driver=False)
    read = ray.remote(lambda: (pathlib.Path("note").read_text(), os.environ["COLOUR"]))
    assert get(read.remote()) == ("uploaded", "teal")
    assert state.list_runtime_envs() and state.list_logs(node_id=get(node_id.remote()))

    tasks()
    large_objects()
    assert held_calls() == 3000
    serve_requests()


def submit_job(dashboard, **options):
    from ray.job_submission import JobStatus, JobSubmissionClient

    client = JobSubmissionClient(dashboard, **options)
    job = client.submit_job(entrypoint="echo ran on $RAY_NODE_TYPE_NAME; sleep 3", entrypoint_num_cpus=1)

    async def tail():
        return "".join([lines async for lines in client.tail_job_logs(job)])

    assert "ran on cpu" in asyncio.run(tail())
    assert client.get_job_status(job) == JobStatus.SUCCEEDED


def through_ray_client(address):
    ray.init(address)
    assert get(ray.remote(lambda: os.environ["RAY_NODE_TYPE_NAME"]).remote()) == "cpu"


def submit_job_through_gateway(host, authority, header):
    submit_job(f"https://{host}", headers=dict([header.split(": ")]), verify=authority)


def cpus_through_gateway(host, authority, header):
    """Runs a task by Ray Client, and returns the CPUs of the cluster that answered."""
    import grpc

    name, value = header.split(": ")
    credentials = grpc.ssl_channel_credentials(pathlib.Path(authority).read_bytes())
    ray.init(f"ray://{host}:443", _credentials=credentials, _metadata=[(name.lower(), value)])
    return get(ray.remote(lambda: ray.cluster_resources()["CPU"]).remote())


def demand_two_workers():
    """Holds both CPUs of two workers at once."""
    connect()
    gates = [Gate.options(num_cpus=2).remote() for _ in range(2)]
    get([gate.count.remote() for gate in gates], timeout=240)


def hostnames():
    connect()
    return " ".join(sorted(node["NodeManagerHostname"] for node in ray.nodes()))


def download(host):
    """Has a task fetch a page over TLS. Returns the status, or `refused`."""

    @ray.remote
    def fetch():
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        try:
            return urllib.request.urlopen(f"https://{host}/", timeout=20, context=context).status
        except urllib.error.URLError:
            return "refused"

    connect()
    return get(fetch.remote())


def workers_alive():
    connect()
    return " ".join(
        sorted(node["NodeID"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"])
    )


def steady_tasks():
    """Returns how many nodes ran them. No task is retried, so one failure ends it."""
    connect()
    ran_on = set()
    for _ in until_stopped(pause=0.2):
        ran_on.update(get([node_id.options(scheduling_strategy="SPREAD").remote() for _ in range(4)]))
    return len(ran_on)


def steady_calls():
    """Returns how many rounds of a task and an actor call it made. Nothing is retried or restarted."""
    connect()
    actor = ray.remote(num_cpus=0.1)(Process).remote()
    process = get(actor.pid.remote())
    rounds = 0
    for _ in until_stopped(pause=0.1):
        assert get([node_id.options(num_cpus=0.1).remote(), actor.pid.remote()])[1] == process
        rounds += 1
    return rounds


class Process:
    def pid(self):
        return os.getpid()


def long_call():
    """Holds one actor call open until it is stopped, and returns whether the call `returned` or `failed`."""
    connect()
    gate = Gate.options(num_cpus=0.1).remote()
    call = gate.wait.remote()
    while not get(gate.count.remote()):
        time.sleep(0.1)
    for _ in until_stopped(pause=1):
        pass
    try:
        get([call, gate.open.remote()])
    except ray.exceptions.RayActorError:
        return "failed"
    return "returned"
