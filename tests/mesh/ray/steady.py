"""For checks that run in the background of a scenario."""

import select
import sys


def until_stopped(pause):
    """Yields until standard input closes. After the first round it tells the scenario to go on."""
    yield
    print("started")
    while not select.select([sys.stdin], [], [], pause)[0]:
        yield
