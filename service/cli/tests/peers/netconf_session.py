"""One session, as a filter in front of netconfd: `junos|nxos FOLDER COMMAND...`.

As Junos, it offers only NETCONF 1.0 and its confirmed commit, and answers the two requests with which
NAPALM's junos.py looks for a commit that awaits confirmation.

It also works around two faults of netconfd 2.13. That cannot undo a confirmed commit while `running`
is locked, so this lock is granted here. And it loses a request that comes right after the greeting.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from managed_switch import is_staged

END, END_OF_CHUNKS = b"]]>]]>", b"\n##\n"
COMMITTED_AT = 1_700_000_000


def messages(stream: IO[bytes]) -> Iterator[bytes]:
    """Each with its framing."""
    pending = b""
    while more := os.read(stream.fileno(), 65536):
        pending += more
        while whole := re.match(rb".*?(]]>]]>|\n##\n)", pending, re.DOTALL):
            yield whole[0]
            pending = pending[whole.end() :]


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(message)
    stream.flush()


def without_1_1(hello: bytes) -> bytes:
    capability = rb"<(\w+:|)capability>\s*urn:ietf:params:netconf:[^<]*:1\.1\s*</\1capability>"
    return re.sub(capability, b"", hello)


def own_answer(request: bytes) -> str | None:
    if re.search(rb"lock><nc:target><nc:running/>", request):
        return "<ok/>"
    if b"<get-commit-revision-information>" in request:
        comment = "<comment>commit confirmed, rollback in 5mins</comment>"
        return (
            "<commit-revision-information><user>colleague</user>"
            f'<date-time junos:seconds="{COMMITTED_AT}"/>{comment * is_staged("unconfirmed")}'
            "</commit-revision-information>"
        )
    if b"<get-system-uptime-information/>" in request:
        now = COMMITTED_AT + (3600 if is_staged("long-ago") else 100)
        return (
            "<system-uptime-information><current-time>"
            f'<date-time junos:seconds="{now}"/></current-time></system-uptime-information>'
        )
    return None


def main(model: str, folder: str, *command: str) -> None:
    os.chdir(folder)
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdin and server.stdout
    requests, replies = messages(sys.stdin.buffer), messages(server.stdout)
    theirs, ours = next(requests), next(replies)
    if model == "junos":
        theirs, ours = without_1_1(theirs), without_1_1(ours)
    send(server.stdin, theirs)
    session = re.findall(r"<session-id>(\d+)", ours.decode())[0]
    while f"Session {session} for " not in Path("netconfd.log").read_text():
        assert server.poll() is None
        time.sleep(0.01)
    send(sys.stdout.buffer, ours)
    for request in requests:
        if answer := own_answer(request):
            number = re.findall(r'message-id="[^"]*"', request.decode())[0]
            junos = 'xmlns:junos="http://xml.juniper.net/junos/24.4R1/junos"'
            reply = f"<rpc-reply {number} {junos}>{answer}</rpc-reply>".encode()
            chunked = b"\n#%d\n%b%b" % (len(reply), reply, END_OF_CHUNKS)
            send(sys.stdout.buffer, reply + END if request.endswith(END) else chunked)
        else:
            send(server.stdin, request)
            send(sys.stdout.buffer, next(replies))


if __name__ == "__main__":
    main(*sys.argv[1:])
