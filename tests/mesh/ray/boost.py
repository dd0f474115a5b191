"""LightGBM and XGBoost across two Pods. Each worker has two CPUs, and each rank takes both."""

import socket
import threading
import time

import lightgbm
import numpy
import ray
import xgboost
from ray import train
from ray.train.collective import broadcast_from_rank_zero
from ray.train.lightgbm import LightGBMTrainer, get_network_params
from ray.train.xgboost import XGBoostTrainer

from programs import Process, workers
from work import connect, get

PEERS = 2
ROWS = 500
# Rank 0 connects to rank 1, which listens this much later. That is past every connect timeout of Istio's.
LATE_SECONDS = 20


def fit(predict):
    """The ranks' labels differ by 10, so the model lies between them only if histograms cross the mesh."""
    rank = train.get_context().get_world_rank()
    inputs = numpy.random.default_rng(rank).uniform(0, 1, ROWS)
    (prediction,) = predict(rank, inputs[:, None], inputs + 10 * rank)
    # Alone, a rank would predict about 0.5 or 10.5.
    assert abs(prediction - 5.5) < 2, prediction
    first_host = broadcast_from_rank_zero(socket.gethostname() if rank == 0 else None)
    assert (first_host == socket.gethostname()) == (rank == 0), "both ranks ran in one Pod"


def predict_by_lightgbm(rank, inputs, labels):
    parameters = {"objective": "regression", "tree_learner": "data", "pre_partition": True, "num_threads": 1}
    time.sleep(rank * LATE_SECONDS)
    model = lightgbm.train(parameters | get_network_params(), lightgbm.Dataset(inputs, labels), 20)
    return model.predict([[0.5]])


def predict_by_xgboost(_rank, inputs, labels):
    model = xgboost.train({"nthread": 1, "max_depth": 1}, xgboost.DMatrix(inputs, labels), 20)
    return model.inplace_predict(numpy.array([[0.5]]))


def run(trainer, predict):
    connect()
    trainer(
        lambda: fit(predict),
        scaling_config=train.ScalingConfig(num_workers=PEERS, resources_per_worker={"CPU": 2}),
        run_config=train.RunConfig(storage_path="/tmp/results"),
    ).fit()


def train_lightgbm():
    run(LightGBMTrainer, predict_by_lightgbm)


def train_xgboost():
    run(XGBoostTrainer, predict_by_xgboost)


def start_tracker():
    tracker = xgboost.RabitTracker(PEERS, ray.util.get_node_ip_address())
    tracker.start()
    threading.Thread(target=tracker.wait_for, daemon=True).start()
    return tracker.worker_args()


def add_up(tracker, value):
    with xgboost.collective.CommunicatorContext(dmlc_retry=1, dmlc_timeout=20, **tracker):
        return int(xgboost.collective.allreduce(numpy.array([value]), xgboost.collective.Op.SUM)[0])


def track_on_a_worker():
    """Dask and Spark start XGBoost's tracker wherever their own scheduler runs."""
    ranks = [Process.options(**worker).remote() for worker in workers()]
    tracker = get(ranks[1].run.remote(start_tracker))
    sums = get([rank.run.remote(add_up, tracker, value) for rank, value in zip(ranks, (3, 4), strict=True)])
    assert sums == [7, 7], sums
