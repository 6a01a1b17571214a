"""What the switches with a configuration API share: two logins, a commit timer, and HTTPS.

A test stages what else is going on at a switch by writing words to the file `situation`.
"""

import base64
import copy
import json
import ssl
import sys
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

PASSWORDS = {"monitor": "for-reading", "tuner": "for-writing"}
WRITER = "tuner"
# Of a user, a method, a target and a body.
Answerer = Callable[[str, str, str, Any], Any]


class Refusal(Exception):
    pass


def is_staged(word: str) -> bool:
    file = Path("situation")
    return file.exists() and word in file.read_text().split()


class Configuration:
    def __init__(self, running: Any) -> None:
        self._running = running
        self._before: Any = None
        self._timed: str | None = None
        self._deadline = 0.0

    def timed(self) -> str | None:
        """The name of the commit that awaits confirmation."""
        if self._timed and time.monotonic() > self._deadline:
            self.end_timer(keep=False)
        return self._timed

    def running(self) -> Any:
        self.timed()
        return copy.deepcopy(self._running)

    def commit(self, new: Any, name: str, seconds: int | None) -> None:
        if self.timed():
            raise Refusal("another commit awaits confirmation")
        self._before, self._running = self._running, new
        if seconds is not None:
            self._timed = name
            self.restart_timer(seconds)

    def restart_timer(self, seconds: int) -> None:
        self._deadline = time.monotonic() + seconds

    def end_timer(self, *, keep: bool) -> None:
        self._running, self._timed = self._running if keep else self._before, None


def server_for(answer: Answerer, port: int, media_type: str = "application/json") -> HTTPServer:
    """With cert.pem and key.pem of the working directory. An answer of None has no content."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self) -> None:
            login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
            user, _, password = login.partition(":")
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            try:
                if PASSWORDS.get(user) != password:
                    raise Refusal(f"bad password {password}")
                if body and self.headers.get("Content-Type") != media_type:
                    raise Refusal("unsupported media type")
                reply = answer(user, self.command, self.path, body)
                status = 204 if reply is None else 200
            except Refusal as refusal:
                status, reply = 403, str(refusal)
            self.send_response(status)
            text = b"" if reply is None else json.dumps(reply).encode()
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_PATCH = handle_any

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server, tls = HTTPServer(("127.0.0.1", port), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    return server


def serve(answer: Answerer, media_type: str = "application/json") -> None:
    server = server_for(answer, int(sys.argv[1]), media_type)
    print("ready", flush=True)
    server.serve_forever()
