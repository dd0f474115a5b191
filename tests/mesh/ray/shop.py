"""A Serve application that says which Pod answered."""

import socket

from ray import serve


@serve.deployment(ray_actor_options={"num_cpus": 1})
def answer(_request=None):
    return socket.getfqdn()


app = answer.bind()
