"""What the gNMI switches share: logins, and TLS from cert.pem and key.pem."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc
from managed_switch import PASSWORDS
from pygnmi.spec.v080 import gnmi_pb2_grpc


def user(context: Any) -> str:
    given = dict(context.invocation_metadata())
    if PASSWORDS.get(given.get("username", "")) != given.get("password", ""):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad password {given.get('password')}")
    return str(given["username"])


def serve(
    server: Any, service: SimpleNamespace, port: str = "0", clients: bytes | None = None
) -> None:
    """On loopback, until stopped. Once it listens, it prints its port.

    With `clients`, it wants a certificate that one of those verifies.
    """
    gnmi_pb2_grpc.add_gNMIServicer_to_server(service, server)
    identity = (Path("key.pem").read_bytes(), Path("cert.pem").read_bytes())
    tls = grpc.ssl_server_credentials([identity], clients, require_client_auth=bool(clients))
    bound = server.add_secure_port(f"127.0.0.1:{port}", tls)
    server.start()
    print(bound, flush=True)
    server.wait_for_termination()
