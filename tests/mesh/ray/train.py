"""Work between two Pods on ports that nobody can pin. Each worker has two CPUs, and each part takes both."""

import datetime
import socket

import ray

from scenario import until_stopped
from work import connect, get

PEERS = 2
VALUES = 5_000_000


@ray.remote(num_cpus=2)
class Rank:
    def listen(self, patience):
        """Starts torch's rendezvous on a port that the kernel picks."""
        import torch.distributed as dist

        host = ray.util.get_node_ip_address()
        self.store = dist.TCPStore(host, 0, PEERS, True, patience, wait_for_workers=False)
        return host, self.store.port

    def warm_up(self):
        import torch.distributed  # noqa: F401

        return socket.gethostname()

    def join(self, rank, rendezvous, patience):
        import torch.distributed as dist

        store = self.store if rank == 0 else dist.TCPStore(*rendezvous, PEERS, False, patience)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=PEERS, timeout=patience)

    def all_reduce(self, count):
        import torch
        import torch.distributed as dist

        values = torch.full((count,), float(dist.get_rank() + 1))
        dist.all_reduce(values)
        return values.unique().tolist()


def process_group(seconds, **options):
    connect()
    patience = datetime.timedelta(seconds=float(seconds))
    ranks = [Rank.options(**options).remote() for _ in range(PEERS)]
    assert len(set(get([rank.warm_up.remote() for rank in ranks]))) == PEERS
    rendezvous = get(ranks[0].listen.remote(patience))
    get([rank.join.remote(index, rendezvous, patience) for index, rank in enumerate(ranks)])
    return ranks


def all_reduce(ranks, count):
    assert get([rank.all_reduce.remote(count) for rank in ranks]) == [[3.0]] * PEERS


def gloo(seconds):
    all_reduce(process_group(seconds), VALUES)


def steady_gloo():
    """Returns whether one process group `held` until it was stopped, or `broke`. It leaves CPUs to other work."""
    ranks = process_group(20, num_cpus=1.1)
    all_reduce(ranks, 1)
    try:
        for _ in until_stopped(pause=0.5):
            all_reduce(ranks, 1)
        all_reduce(ranks, 1)
    except ray.exceptions.RayTaskError:
        return "broke"
    return "held"


def fit():
    """Each rank sees other data, so their weights end up equal only if gradients cross between the Pods."""
    import torch
    import torch.distributed as dist
    from ray import train
    from ray.train.torch import prepare_model

    torch.manual_seed(train.get_context().get_world_rank())
    model = prepare_model(torch.nn.Linear(1, 1, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    for _ in range(30):
        inputs = torch.randn(64, 1)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), 2 * inputs).backward()
        optimizer.step()
    results = [None] * PEERS
    dist.all_gather_object(results, (socket.gethostname(), model.module.weight.item()))
    hosts, weights = map(set, zip(*results, strict=True))
    assert len(hosts) == PEERS and len(weights) == 1 and abs(weights.pop() - 2) < 0.01, results


def ray_train(seconds):
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchConfig, TorchTrainer

    connect()
    TorchTrainer(
        fit,
        torch_config=TorchConfig(backend="gloo", timeout_s=int(seconds)),
        scaling_config=ScalingConfig(num_workers=PEERS, resources_per_worker={"CPU": 2}),
        run_config=RunConfig(storage_path="/tmp/results"),
    ).fit()


def serve_over_grpc(seconds):
    from ray import serve

    import shop

    connect()
    try:
        handle = serve.run(shop.app)
        assert handle.remote().result(timeout_s=90) != socket.getfqdn()
        assert (
            handle.options(_by_reference=False).remote().result(timeout_s=float(seconds)) != socket.getfqdn()
        )
    finally:
        serve.shutdown()
