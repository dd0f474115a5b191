"""Runs in a Ray Pod for `raymesh verify`. It writes no file, and ends with its input or at its deadline.

It first prints a line of JSON about its node, and then answers each line of its input with another.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import glob
import http.client
import ipaddress
import json
import os
import re
import signal
import socket
import sys
import threading
import time
import urllib.parse
from collections.abc import Iterator
from typing import Any

TIMEOUT_SECONDS = 8
# How long after a client's connect the late server begins to listen.
LATE_SECONDS = 0.5
ENVOY_ADMIN = "localhost:15000"
TCP_LISTEN = "0A"
REQUEST = b"raymesh verify\r\n\r\n"


def raylet() -> tuple[str, dict[str, str]]:
    """Returns its folder in /proc, and its flags. They say what Ray really does, whatever the Pod's spec says."""
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            program, *flags = file.read().split("\0")
            if program.endswith("/raylet"):
                return os.path.dirname(path), dict(flag.partition("=")[::2] for flag in flags)
    return "", {}


def listening_ports(process: str) -> Iterator[int]:
    sockets = set()
    for descriptor in glob.glob(f"{process}/fd/*"):
        with contextlib.suppress(OSError):
            sockets.add(os.readlink(descriptor))
    for path in glob.glob(f"{process}/net/tcp*"):
        with open(path) as table:
            for _, address, _, state, *_, inode in (row.split()[:10] for row in table):
                if state == TCP_LISTEN and f"socket:[{inode}]" in sockets:
                    yield int(address.rpartition(":")[2], 16)


def node_manager_port(process: str, flags: dict[str, str]) -> int | None:
    """Where Ray has picked the port itself, it is the raylet's one that has the node manager's methods."""
    if not flags:
        return None
    if pinned := int(flags.get("--node_manager_port", 0)):
        return pinned
    host = flags.get("--node_ip_address", "localhost")
    for port in listening_ports(process):
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        error = call_ray(address, "/ray.rpc.NodeManagerService/GetSystemConfig")
        if not error or not error.startswith("UNIMPLEMENTED"):
            return port
    return None


def greet(listener: socket.socket, pod: str) -> None:
    """Answers with the Pod's name, as HTTP, so that the API server's proxy can read it too."""
    while True:
        connection, _ = listener.accept()
        with contextlib.suppress(OSError), connection:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.recv(4096)
            connection.sendall(f"HTTP/1.0 200 OK\r\n\r\n{pod}".encode())


def speak_first(listener: socket.socket, late: socket.socket, pod: str) -> None:
    """Tells a caller its address, without waiting for a request. The call is also the late server's cue."""
    connection, (source, *_) = listener.accept()
    late.listen()
    with contextlib.suppress(OSError), connection:
        connection.sendall(source.encode())
    greet(late, pod)


def connect(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    return socket.create_connection((host.strip("[]"), int(port)), TIMEOUT_SECONDS)


def read_all(connection: socket.socket) -> str:
    """Returns what the server says, which is nothing if the connection fails."""
    with contextlib.suppress(OSError), connection:
        return connection.makefile("rb").read(4096).decode(errors="replace")
    return ""


def try_server(target: dict[str, str]) -> dict[str, str | None]:
    """Calls a Pod's late server before it listens, and then its server that speaks first."""
    early, source, late_server = None, None, "lost"
    try:
        early = connect(target["late"])
        early.sendall(REQUEST)
        time.sleep(LATE_SECONDS)
    except ConnectionRefusedError:
        late_server = "refused"
    except OSError:
        pass
    with contextlib.suppress(OSError, ValueError):
        source = str(ipaddress.ip_address(read_all(connect(target["speaksFirst"]))))
    if early and read_all(early).endswith(target["pod"]):
        late_server = "held"
    return {"sourceAddress": source, "lateServer": late_server}


def call_probe(address: str, pod: str) -> str | None:
    with connect(address) as connection:
        connection.sendall(REQUEST)
        answer = connection.makefile("rb").read(4096)
    if answer.endswith(pod.encode()):
        return None
    return "another server answered" if answer else "the connection was closed"


def call_ray(address: str, method: str = "/grpc.health.v1.Health/Check") -> str | None:
    """By default it asks for gRPC's standard health check, which Ray answers without its token."""
    import grpc

    options = [("grpc.enable_http_proxy", 0)]
    if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
        files = [os.environ[f"RAY_TLS_{name}"] for name in ("CA_CERT", "SERVER_KEY", "SERVER_CERT")]
        with contextlib.ExitStack() as stack:
            contents = [stack.enter_context(open(file, "rb")).read() for file in files]
        channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(*contents), options)
    else:
        channel = grpc.insecure_channel(address, options)
    with channel:
        try:
            channel.unary_unary(method)(b"", timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details()}"
    return None


def call(target: dict[str, str]) -> str | None:
    """Returns what went wrong, if anything did."""
    try:
        return call_probe(target["address"], target["pod"]) if target["pod"] else call_ray(target["address"])
    except OSError as error:
        return str(error)


def admin(path: str, **query: str) -> str:
    connection = http.client.HTTPConnection(ENVOY_ADMIN, timeout=TIMEOUT_SECONDS)
    connection.request("GET", f"/{path}?{urllib.parse.urlencode(query, quote_via=urllib.parse.quote)}")
    return connection.getresponse().read().decode()


def config(resource: str, name: str) -> Any:
    return json.loads(admin("config_dump", resource=resource, name_regex=re.escape(name))).get("configs", [])


def values_of(key: str, tree: Any) -> Iterator[Any]:
    """Yields each value under this key, at any depth."""
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from [value] if name == key else values_of(key, value)
    elif isinstance(tree, list):
        for item in tree:
            yield from values_of(key, item)


def certificate() -> dict[str, str] | None:
    for chain in values_of("cert_chain", json.loads(admin("certs"))):
        for identity in values_of("uri", chain):
            if "/ns/" in identity:
                return {
                    "identity": identity,
                    "serial": chain[0]["serial_number"],
                    "expires": chain[0]["expiration_time"],
                }
    return None


def peer_chain() -> dict[str, Any] | None:
    listener = list(values_of("active_state", config("dynamic_listeners", "virtualOutbound")))
    for proxy in values_of("typed_config", listener):
        if proxy.get("stat_prefix") == "ray-peers":
            clusters = list(values_of("cluster", config("dynamic_active_clusters", proxy["cluster"])))
            return {
                "cluster": proxy["cluster"],
                "discovery": clusters[0].get("type", "STATIC") if clusters else None,
                "hasTls": "UpstreamTlsContext" in json.dumps(clusters),
            }
    return None


def authorization_rules() -> dict[str, Any]:
    """Returns each rule's action and the identities in it, under Istio's name for the rule."""
    found = {}
    listener = list(values_of("active_state", config("dynamic_listeners", "virtualInbound")))
    for rules in values_of("rules", listener):
        for name, rule in rules.get("policies", {}).items() if isinstance(rules, dict) else []:
            patterns = [text for key in ("suffix", "regex") for text in values_of(key, rule["principals"])]
            found[name] = {"action": rules.get("action", "ALLOW"), "patterns": patterns}
    return found


def denials() -> int:
    lines = admin("stats", filter=r"rbac\.denied$").splitlines()
    return sum(int(line.rpartition(" ")[2]) for line in lines)


def passthrough() -> dict[str, int]:
    """Returns each address that the sidecar has lately called in plaintext, and how many connections are open."""
    found = re.findall(r"^PassthroughCluster::(.+)::cx_active::(\d+)$", admin("clusters"), re.MULTILINE)
    return {address: int(count) for address, count in found}


def sidecar(denials_at_start: int) -> dict[str, Any]:
    return {
        "certificate": certificate(),
        "peerChain": peer_chain(),
        "passthrough": passthrough(),
        "rules": authorization_rules(),
        "denials": denials() - denials_at_start,
    }


def say(answer: object) -> None:
    print(json.dumps(answer), flush=True)


def main(pod: str, pod_ip: str, has_sidecar: str, seconds: str) -> None:
    signal.alarm(int(seconds))
    family = socket.AF_INET6 if ":" in pod_ip else socket.AF_INET
    listener, first = (socket.create_server(("", 0), family=family) for _ in range(2))
    late = socket.socket(family)
    # A TPROXY sidecar holds the early connection on the same port.
    late.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    late.bind(("", 0))
    threading.Thread(target=greet, args=(listener, pod), daemon=True).start()
    threading.Thread(target=speak_first, args=(first, late, pod), daemon=True).start()
    denials_at_start = denials() if has_sidecar == "true" else 0
    process, flags = raylet()
    say(
        {
            "randomPort": listener.getsockname()[1],
            "speaksFirstPort": first.getsockname()[1],
            "latePort": late.getsockname()[1],
            "advertised": flags.get("--node_ip_address"),
            "nodeManagerPort": node_manager_port(process, flags),
            "gcs": flags.get("--gcs-address") or os.environ.get("RAY_ADDRESS"),
        }
    )
    for line in sys.stdin:
        request = json.loads(line)
        if request == "sidecar":
            say(sidecar(denials_at_start))
            continue
        with concurrent.futures.ThreadPoolExecutor(32) as pool:
            if "call" in request:
                say(list(pool.map(call, request["call"])))
            else:
                say(list(pool.map(try_server, request["tryServers"])))


main(*sys.argv[1:])
