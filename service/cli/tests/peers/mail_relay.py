"""aiosmtpd as a relay that demands STARTTLS and a login. Each message adds a line to `mail.jsonl`.

It defers its first message, as greylisting does, and knows no mailbox called `gone`.
"""

import asyncio
import json
import ssl
from email import message_from_bytes, policy
from pathlib import Path
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult


def record(mail: dict[str, Any]) -> None:
    with Path("mail.jsonl").open("a") as log:
        log.write(json.dumps(mail) + "\n")


class Relay:
    has_deferred = False

    async def handle_DATA(self, _server: Any, _session: Any, envelope: Any) -> str:
        if envelope.rcpt_tos[0].startswith("gone@"):
            return "550 5.1.1 No such user"
        if not self.has_deferred:
            self.has_deferred = True
            return "451 4.7.1 Try again later"
        message = message_from_bytes(envelope.content, policy=policy.default)
        mail = {
            "to": envelope.rcpt_tos,
            "headers": {name: str(value) for name, value in message.items()},
            "text": message.get_content(),
        }
        record(mail)
        return "250 OK"


def authenticate(_server: Any, _session: Any, _envelope: Any, _way: str, login: Any) -> AuthResult:
    is_right = (login.login, login.password) == (b"weir", b"a password")
    return AuthResult(success=is_right, handled=False)


async def main() -> None:
    tls, relay = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Relay()
    tls.load_cert_chain("cert.pem", "key.pem")

    def session() -> SMTP:
        return SMTP(
            relay,
            hostname="relay.example",
            tls_context=tls,
            require_starttls=True,
            authenticator=authenticate,
            auth_required=True,
        )

    Path("mail.jsonl").touch()
    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
    print(f"smtp://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
