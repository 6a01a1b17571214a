"""Sends UDP to port 4791 from each of a1..a4 to its like of b1..b4, in routed_fabric.sh.

The argument is a seed for the source ports, or what `weir balance --json` printed. It prints what
arrived, which spines each flow crossed, and how long that took. With `steadily` it never ends.
"""

import ctypes
import json
import random
import socket
import struct
import sys
import time
from pathlib import Path

FLOWS = range(1, 5)
PACKETS = 400
PAYLOAD = bytes(1400)
ROCE = 4791
SO_RCVBUFFORCE, SO_SNDBUFFORCE, SO_TIMESTAMPNS = 33, 32, 35


def open_in(node: str, family: int, protocol: int = 0) -> socket.socket:
    with open(f"/run/netns/{node}") as namespace:
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
    opened = socket.socket(family, socket.SOCK_DGRAM, protocol)
    for option in (SO_RCVBUFFORCE, SO_SNDBUFFORCE):
        opened.setsockopt(socket.SOL_SOCKET, option, 1 << 24)
    opened.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    return opened


def drain(source: socket.socket, most: int, patience: float) -> list[tuple[bytes, float]]:
    """Each packet, with the kernel's time of its arrival."""
    packets: list[tuple[bytes, float]] = []
    source.settimeout(patience)
    try:
        while len(packets) < most:
            data, ancillary, _, _ = source.recvmsg(2048, 64)
            seconds, nanos = struct.unpack("qq", ancillary[0][2])
            packets.append((data, seconds + nanos / 1e9))
    except (TimeoutError, BlockingIOError):
        pass
    return packets


def main(choice: str, steadily: str = "") -> None:
    if choice.isdigit():
        ports = random.Random(int(choice)).sample(range(49152, 65536), len(FLOWS))
    else:
        ports = [flow["source_port"] for flow in json.loads(Path(choice).read_text())["flows"]]
    senders, receivers, taps = ([], [], [])
    for n, port in zip(FLOWS, ports, strict=True):
        senders.append(open_in(f"a{n}", socket.AF_INET))
        senders[-1].bind((f"10.3.{n}.2", port))
        receivers.append(open_in(f"b{n}", socket.AF_INET))
        receivers[-1].bind(("", ROCE))
        taps.append(open_in(f"spine{n}", socket.AF_PACKET, socket.htons(0x0800)))

    def send_one_each() -> None:
        for n, sender in zip(FLOWS, senders, strict=True):
            sender.sendto(PAYLOAD, (f"10.4.{n}.2", ROCE))

    # The first packets wait for ARP, which queues only a few.
    send_one_each()
    for receiver in receivers:
        drain(receiver, 1, 10)
    while steadily:
        Path("sending").touch()
        send_one_each()
        time.sleep(0.002)
    began = time.time()
    for _ in range(PACKETS):
        send_one_each()
    arrived = [drain(receiver, PACKETS, 10) for receiver in receivers]
    spines: list[list[str]] = [[] for _ in FLOWS]
    for n, tap in zip(FLOWS, taps, strict=True):
        large = [data for data, _ in drain(tap, sys.maxsize, 0) if len(data) == 28 + len(PAYLOAD)]
        for flow in {data[18] for data in large if data[9] == socket.IPPROTO_UDP}:
            spines[flow - 1].append(f"spine{n}")
    seconds = max((at for packets in arrived for _, at in packets), default=began) - began
    lost = sum(PACKETS - len(packets) for packets in arrived)
    print(json.dumps({"lost": lost, "spines": spines, "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
