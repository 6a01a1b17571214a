"""A NETCONF switch made of real programs: OpenSSH's sshd in front of yuma123's netconfd.

`netconf_switch.py PORT junos|nxos` serves the model and configuration of that name in netconf/. It
leaves keys in the working directory: `writing.key` and `reading.key`, and `known_hosts`.
"""

import ctypes
import getpass
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

PEERS = Path(__file__).resolve().parent
PR_SET_PDEATHSIG = 1


def start(*command: str) -> subprocess.Popen[bytes]:
    """It ends when this script is killed."""
    return subprocess.Popen(
        command,
        env={"HOME": str(Path.cwd())},
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),  # noqa: PLW1509
    )


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main(port: int, model: str) -> None:
    here = Path.cwd()
    for key in ("host.key", "reading.key", "writing.key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    Path("known_hosts").write_text(f"[127.0.0.1]:{port} {Path('host.key.pub').read_text()}")
    shutil.copy(PEERS / f"netconf/{model}.xml", "startup.xml")
    subsystem = f"/usr/sbin/netconf-subsystem --ncxserver-sockname={port}@{here}/socket"
    subsystem = f"{sys.executable} -B {PEERS}/netconf_session.py {model} {here} {subsystem}"
    settings = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {here}/host.key",
        f"AuthorizedKeysFile {here}/reading.key.pub {here}/writing.key.pub",
        "AuthenticationMethods publickey",
        "StrictModes no",
        "PidFile none",
        f"Subsystem netconf {subsystem}",
    ]
    Path("sshd_config").write_text("\n".join(settings) + "\n")
    servers = [
        start(
            "/usr/sbin/netconfd",
            f"--module={PEERS}/netconf/{model}.yang",
            f"--startup={here}/startup.xml",
            f"--ncxserver-sockname={here}/socket",
            f"--port={port}",
            f"--superuser={getpass.getuser()}",
            "--target=candidate",
            "--with-startup=true",
            f"--log={here}/netconfd.log",
        ),
        start("/usr/sbin/sshd", "-D", "-f", f"{here}/sshd_config", "-E", f"{here}/sshd.log"),
    ]
    while not (Path("socket").exists() and is_listening(port)):
        assert all(server.poll() is None for server in servers)
        time.sleep(0.05)
    print(getpass.getuser(), flush=True)
    signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
