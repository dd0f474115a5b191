"""Libraries with connections or processes of their own, each across two workers."""

import socket
import subprocess
import sys
import time

from programs import Process, own_ip, unused_address, workers
from scenario import until_stopped
from work import get


def processes():
    return [Process.options(**worker).remote() for worker in workers()]


def rllib():
    """Its two learners form a process group, and get their samples from other processes."""
    from ray.rllib.algorithms.ppo import PPOConfig

    workers()
    config = PPOConfig().environment("CartPole-v1").training(train_batch_size_per_learner=256, num_epochs=1)
    config.env_runners(num_env_runners=2, num_cpus_per_env_runner=0)
    algorithm = config.learners(num_learners=2, num_cpus_per_learner=2).build_algo()
    hosts = algorithm.learner_group.foreach_learner(lambda _: socket.gethostname())
    assert len({host.get() for host in hosts}) == 2
    steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    algorithm.stop()
    assert steps >= 512, steps


def scikit_learn():
    import joblib
    from ray.util.joblib import register_ray
    from sklearn import datasets, model_selection, svm

    workers()
    register_ray()
    with joblib.parallel_config(backend="ray", n_jobs=4, ray_remote_args={"num_cpus": 1}):
        hosts = model_selection.cross_validate(
            svm.SVC(),
            *datasets.load_iris(return_X_y=True),
            cv=20,
            scoring=lambda *_: time.sleep(1) or int(own_ip().rpartition(".")[2]),
        )["test_score"]
    assert len(set(hosts)) == 2, hosts


def reduce_collectively(rank):
    import torch
    from ray.util import collective

    collective.init_collective_group(2, rank, backend="gloo")
    values = torch.tensor([rank + 1.0])
    collective.allreduce(values)
    return values.item()


def collective():
    sums = get([process.run.remote(reduce_collectively, rank) for rank, process in enumerate(processes())])
    assert sums == [3, 3], sums


def call_by_torch_rpc(rank, host, port):
    from torch.distributed import rpc

    options = rpc.TensorPipeRpcBackendOptions(init_method=f"tcp://{host}:{port}", rpc_timeout=40)
    rpc.init_rpc(str(rank), rank=rank, world_size=2, rpc_backend_options=options)
    other = rpc.rpc_sync(str(1 - rank), socket.gethostname)
    rpc.shutdown()
    return other != socket.gethostname()


def torch_rpc():
    ranks = processes()
    rendezvous = get(ranks[0].run.remote(unused_address))
    assert all(
        get([each.run.remote(call_by_torch_rpc, rank, *rendezvous) for rank, each in enumerate(ranks)])
    )


RANK = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
value = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(value)
print("the sum is", value.item())
"""


def launch_by_torchrun(host, port):
    options = f"--nnodes=2 --rdzv-backend=c10d --rdzv-endpoint={host}:{port} --rdzv-id=job --no-python"
    command = [sys.executable, "-m", "torch.distributed.run", *options.split(), sys.executable, "-c", RANK]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=80, check=False)
    assert "the sum is 3" in ran.stdout, ran.stderr[-3000:]


def torchrun():
    """Its rendezvous is at an address, and the ranks then call each other by host name."""
    agents = processes()
    rendezvous = get(agents[0].run.remote(unused_address))
    get([agent.run.remote(launch_by_torchrun, *rendezvous) for agent in agents])


def serve_flight(port, rows):
    import pyarrow
    from pyarrow import flight

    class Table(flight.FlightServerBase):
        def do_get(self, _context, _ticket):
            return flight.RecordBatchStream(pyarrow.table({"number": range(rows)}))

    return Table(f"grpc://0.0.0.0:{port}")


def sum_by_flight(host, port):
    from pyarrow import compute, flight

    table = flight.connect(f"grpc://{host}:{port}").do_get(flight.Ticket("")).read_all()
    return compute.sum(table["number"]).as_py()


def arrow_flight():
    server, client = processes()
    host, port = get(server.run.remote(unused_address))
    rows = 2_000_000
    get(server.keep.remote(serve_flight, port, rows))
    assert get(client.run.remote(sum_by_flight, host, port)) == sum(range(rows))


def tensorboard():
    with subprocess.Popen(["tensorboard", "--bind_all", "--logdir", "/tmp/results"]) as server:
        for _ in until_stopped(pause=1):
            pass
        server.kill()
