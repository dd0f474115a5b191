"""How a check talks to the scenario that runs it."""

import os
import select
import sys

# Ray prints notices of its own to standard output, so the scenario gets that stream to itself.
ANSWERS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def say(text):
    print(text, file=ANSWERS, flush=True)


def until_stopped(pause):
    """Yields until standard input closes. After the first round it tells the scenario to go on."""
    yield
    say("started")
    while not select.select([sys.stdin], [], [], pause)[0]:
        yield
