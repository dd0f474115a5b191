"""Runs one Ray task on a worker, and prints that worker's address."""

import sys

import ray

TIMEOUT_SECONDS = 45


def own_address() -> str:
    return str(ray.util.get_node_ip_address())


ray.init(logging_level="error")
try:
    print("The task ran on", ray.get(ray.remote(own_address).remote(), timeout=TIMEOUT_SECONDS))
except ray.exceptions.GetTimeoutError:
    sys.exit(f"The task did not run within {TIMEOUT_SECONDS} s.")
