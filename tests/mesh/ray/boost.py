"""Ray's LightGBMTrainer across two Pods. Each worker has two CPUs, and each rank takes both."""

import socket
import time

import lightgbm
import numpy
from ray import train
from ray.train.collective import broadcast_from_rank_zero
from ray.train.lightgbm import LightGBMTrainer, get_network_params

from work import connect

PEERS = 2
ROWS = 500
# Rank 0 connects to rank 1, which listens this much later. That is past every connect timeout of Istio's.
LATE_SECONDS = 20


def fit():
    """The ranks' labels differ by 10, so the model lies between them only if histograms cross the mesh."""
    rank = train.get_context().get_world_rank()
    inputs = numpy.random.default_rng(rank).uniform(0, 1, ROWS)
    labels = inputs + 10 * rank
    parameters = {"objective": "regression", "tree_learner": "data", "pre_partition": True, "num_threads": 1}
    time.sleep(rank * LATE_SECONDS)
    model = lightgbm.train(
        parameters | get_network_params(), lightgbm.Dataset(inputs[:, None], labels), num_boost_round=20
    )
    # Alone, a rank would predict about 0.5 or 10.5.
    (prediction,) = model.predict([[0.5]])
    assert abs(prediction - 5.5) < 1, prediction
    first_host = broadcast_from_rank_zero(socket.gethostname() if rank == 0 else None)
    assert (first_host == socket.gethostname()) == (rank == 0), "both ranks ran in one Pod"


def train_lightgbm():
    connect()
    LightGBMTrainer(
        fit,
        scaling_config=train.ScalingConfig(num_workers=PEERS, resources_per_worker={"CPU": 2}),
        run_config=train.RunConfig(storage_path="/tmp/results"),
    ).fit()
