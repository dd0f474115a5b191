"""Streams whose readers are late, slow or half-closed, so that their ends wait in the sidecars' buffers."""

import concurrent.futures
import hashlib
import json
import random
import select
import socket
import socketserver
import threading
import time

from net import serve
from scenario import until_stopped

# From less than one of Envoy's buffers to more than all the buffers on the way.
SIZES = [100_000 * 2**power for power in range(9)]
PAUSE_SECONDS = 3

uploads = {}


def content(size):
    return random.Random(size).randbytes(size)


def summary(data):
    return f"{len(data)} {hashlib.sha256(data).hexdigest()}"


def send(connection, size, reader_closes_first):
    # Any Envoy drops what its socket cannot take when a server's half-close follows the client's close.
    if reader_closes_first:
        assert not connection.recv(1)
    connection.sendall(content(size))


def read_slowly(connection, closes_first):
    if closes_first:
        connection.shutdown(socket.SHUT_WR)
    time.sleep(PAUSE_SECONDS)
    data = bytearray()
    try:
        while part := connection.recv(65536):
            data += part
            time.sleep(0.005)
    except ConnectionError as error:
        return f"{len(data)} and then {error}"
    return summary(data)


class Handler(socketserver.StreamRequestHandler):
    # What follows the first line has to stay in the socket.
    rbufsize = 0

    def handle(self):
        name, action, size, closes_first = json.loads(self.rfile.readline())
        if action == "download":
            send(self.request, size, closes_first)
        elif action == "upload":
            uploads[name] = read_slowly(self.request, closes_first)
        elif action == "stall":
            threading.Event().wait()
        else:
            while name not in uploads:
                time.sleep(0.1)
            self.request.sendall(uploads.pop(name).encode())


def serve_streams(*ports):
    socketserver.ThreadingTCPServer.request_queue_size = 256
    serve(Handler, ports)


def ask(address, *request):
    connection = socket.create_connection(address, timeout=120)
    connection.sendall(json.dumps(request).encode() + b"\n")
    return connection


def what_arrives(address, action, size, closes_first):
    name = f"{size} {closes_first}"
    with ask(address, name, action, size, closes_first) as connection:
        if action == "download":
            return read_slowly(connection, closes_first)
        send(connection, size, closes_first)
    return report(address, name)


def report(address, name):
    with ask(address, name, "report", 0, False) as connection:
        return connection.makefile().read()


def every_byte_arrives(host, port):
    """Each sender closes as soon as it has written. Returns how many streams there were."""
    cases = [
        (action, size, closes_first)
        for action in ["upload", "download"]
        for size in SIZES
        for closes_first in [False, True]
    ]
    with concurrent.futures.ThreadPoolExecutor(len(cases)) as pool:
        arrived = pool.map(lambda case: what_arrives((host, int(port)), *case), cases)
    wrong = [
        (case, got) for case, got in zip(cases, arrived, strict=True) if got != summary(content(case[1]))
    ]
    assert not wrong, wrong
    return len(cases)


def upload_early(host, port):
    """Sends and closes before the server listens, which then half-closes first.

    When it is stopped, it returns how many of the uploads arrived whole.
    """
    address, sizes = (host, int(port)), range(100_000, 1_000_000, 10_000)
    for size in sizes:
        with ask(address, f"early {size}", "upload", size, True) as connection:
            connection.sendall(content(size))
    for _ in until_stopped(pause=1):
        pass
    return sum(report(address, f"early {size}") == summary(content(size)) for size in sizes)


def stall(host, port, count):
    """Writes to so many connections that nobody reads, until every buffer on the way is full."""
    connections = [ask((host, int(port)), "", "stall", 0, False) for _ in range(int(count))]
    data = bytes(2**20)
    while writable := select.select([], connections, [], PAUSE_SECONDS)[1]:
        for connection in writable:
            connection.send(data)
