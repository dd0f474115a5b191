"""Plain network clients and servers."""

import base64
import concurrent.futures
import hashlib
import hmac
import http.client
import http.server
import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import urllib.parse

from scenario import say, until_stopped


def fetch(url, *headers, context=None):
    parts = urllib.parse.urlsplit(url)
    if context:
        connection = http.client.HTTPSConnection(parts.netloc, timeout=20, context=context)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    connection.request("GET", parts.path, headers=dict(header.split(": ") for header in headers))
    response = connection.getresponse()
    return response.status, response.read().decode()


def get(url, *headers):
    """Returns the status and the body, or `refused`."""
    try:
        return "{} {}".format(*fetch(url, *headers))
    except ConnectionError:
        return "refused"


def get_with_certificate(folder, url, *headers):
    """As Istio's guide has Prometheus do it: with the sidecar's certificate, and past the sidecar."""
    context = ssl.create_default_context(cafile=f"{folder}/root-cert.pem")
    context.check_hostname = False
    context.load_cert_chain(f"{folder}/cert-chain.pem", f"{folder}/key.pem")
    return "{} {}".format(*fetch(url, *headers, context=context))


def get_trusting(authority, url, *headers):
    return "{} {}".format(*fetch(url, *headers, context=ssl.create_default_context(cafile=authority)))


def grpc_status(address):
    """Returns the name of the status with which a call like Ray's own ends, to a method that no server has."""
    import grpc

    try:
        grpc.insecure_channel(address).unary_unary("/ray.rpc.NoService/NoMethod")(b"", timeout=10)
    except grpc.RpcError as error:
        return error.code().name
    raise AssertionError("the method exists")


def grpc_answer(*addresses):
    """Says of each server whether it `answered` such a call, or the call was `refused`."""
    return " ".join("answered" if grpc_status(each) == "UNIMPLEMENTED" else "refused" for each in addresses)


def serve_grpc(*ports):
    import grpc

    server = grpc.server(concurrent.futures.ThreadPoolExecutor())
    for port in ports:
        server.add_insecure_port(f"0.0.0.0:{port}")
    server.start()
    for _ in until_stopped(pause=1):
        pass


def steady_requests(url):
    """Returns who answered. One failure ends it."""
    answers = set()
    for _ in until_stopped(pause=0.1):
        status, body = fetch(url)
        assert status == 200, f"{status} {body}"
        answers.add(body)
    return " ".join(sorted(answers))


def requests_on_one_connection(host, port):
    """Fails if the connection is closed, which http.client would hide by opening another."""
    connection = http.client.HTTPConnection(host, int(port), timeout=20)
    connection.connect()
    first = connection.sock
    for _ in until_stopped(pause=0.1):
        connection.request("GET", "/")
        response = connection.getresponse()
        assert (response.status, connection.sock) == (200, first), response.read()
        response.read()


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def signed_token(issuer, secret, claims="{}"):
    parts = [{"alg": "HS256"}, {"iss": issuer, "sub": "a-user", **json.loads(claims)}]
    message = ".".join(encode(json.dumps(part).encode()) for part in parts)
    return f"{message}.{encode(hmac.digest(secret.encode(), message.encode(), hashlib.sha256))}"


def serve_key(port, secret):
    """Serves the key of `signed_token`, as an identity provider does."""
    keys = json.dumps({"keys": [{"kty": "oct", "alg": "HS256", "k": encode(secret.encode())}]})

    class Keys(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(keys.encode())

    server = http.server.ThreadingHTTPServer(("", int(port)), Keys)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for _ in until_stopped(pause=1):
        pass


class Echo(socketserver.StreamRequestHandler):
    """Answers each line that ends a request, in a way that also passes for HTTP."""

    def handle(self):
        for line in self.rfile:
            if line == b"\r\n":
                self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")


def serve_echo(*ports):
    serve(Echo, ports)


def serve_tls(port):
    """The same over TLS, with a certificate that nobody has signed."""
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=outside -keyout /tmp/key -out /tmp/certificate"
    subprocess.run(["openssl", *options.split()], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("/tmp/certificate", "/tmp/key")
    serve(lambda plain, *rest: Echo(context.wrap_socket(plain, server_side=True), *rest), [port])


def serve(handler, ports):
    socketserver.ThreadingTCPServer.daemon_threads = True
    for port in ports:
        server = socketserver.ThreadingTCPServer(("", int(port)), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    for _ in until_stopped(pause=1):
        pass


def idle(host, port, seconds):
    """Returns whether a connection is still `open` after so much silence, or was `closed`."""

    def answers():
        connection.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        return connection.recv(4096).startswith(b"HTTP/1.1 204")

    connection = socket.create_connection((host, int(port)), timeout=20)
    assert answers()
    was_closed = select.select([connection], [], [], float(seconds))[0]
    return "open" if not was_closed and answers() else "closed"


BANNER = b"220 ready\n"


class Greeter(socketserver.StreamRequestHandler):
    """Speaks first, as SMTP does, and then repeats each line."""

    def handle(self):
        self.wfile.write(BANNER)
        for line in self.rfile:
            self.wfile.write(line)


def serve_banner(*ports):
    """Says which ports it got. The kernel picks for 0."""
    socketserver.ThreadingTCPServer.daemon_threads = True
    servers = [socketserver.ThreadingTCPServer(("", int(port)), Greeter) for port in ports]
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    rounds = until_stopped(pause=1)
    next(rounds), next(rounds)
    say(" ".join(str(server.server_address[1]) for server in servers))
    for _ in rounds:
        pass


def greeting(host, port):
    """Says nothing, and returns whether it was `greeted`, `refused` or `ignored`."""
    try:
        return (
            "greeted"
            if socket.create_connection((host, int(port)), timeout=5).recv(99) == BANNER
            else "refused"
        )
    except ConnectionError:
        return "refused"
    except TimeoutError:
        return "ignored"


def echo(host, port):
    """Returns whether a line was `echoed` or `refused`. A policy is enforced only on a client's first byte."""
    try:
        stream = socket.create_connection((host, int(port)), timeout=10).makefile("rwb", buffering=0)
        stream.write(b"hello\n")
        return "echoed" if [stream.readline(), stream.readline()] == [BANNER, b"hello\n"] else "refused"
    except ConnectionError:
        return "refused"


def connect_early(host, port):
    """Connects at once, and when it is stopped returns whether it has been `greeted` or `refused` since."""
    connection = socket.create_connection((host, int(port)), timeout=20)
    for _ in until_stopped(pause=1):
        pass
    try:
        return "greeted" if connection.recv(99) == BANNER else "refused"
    except ConnectionError:
        return "refused"


def converse(host, port):
    """Talks on one connection until it is stopped. A break ends it."""
    stream = socket.create_connection((host, int(port)), timeout=30).makefile("rwb", buffering=0)

    def exchange():
        stream.write(b"still there\n")
        assert stream.readline() == b"still there\n", "the connection was closed"

    assert stream.readline() == BANNER
    for _ in until_stopped(pause=0.2):
        exchange()
    exchange()


# No HTTP parser takes this for a request.
FRAME = bytes(range(32))


class Mirror(socketserver.BaseRequestHandler):
    """Waits for its client, and sends back whatever comes."""

    def handle(self):
        while data := self.request.recv(4096):
            self.request.sendall(data)


def serve_mirror(*ports):
    serve(Mirror, ports)


def open_mirror(host, port):
    """Returns a function that sends a frame on one connection, and fails unless it comes back."""
    connection = socket.create_connection((host, int(port)), timeout=20)
    replies = connection.makefile("rb")

    def exchange():
        connection.sendall(FRAME)
        reply = replies.read(len(FRAME))
        assert reply == FRAME, reply

    return exchange


def mirror(host, port):
    open_mirror(host, port)()


def keep_mirroring(host, port):
    """Like `converse`, for a port on which the client has to speak first."""
    exchange = open_mirror(host, port)
    for _ in until_stopped(pause=0.2):
        exchange()
    exchange()
