"""Runs one Ray task on a worker, and prints that worker's address. The argument is how many seconds to wait."""

import sys
import time

import ray

# This is longer than a worker lives if the head cannot reach it.
WORK_SECONDS = 20


def work() -> str:
    time.sleep(WORK_SECONDS)
    return str(ray.util.get_node_ip_address())


timeout = int(sys.argv[1])
ray.init(logging_level="error")
try:
    print("The task ran on", ray.get(ray.remote(work).remote(), timeout=timeout))
except ray.exceptions.GetTimeoutError:
    sys.exit(f"The task did not run within {timeout} s.")
