"""Sends 200 RoCEv2 packets to the address given, each 1,042 bytes on the wire.

150 are data for queue pair 0x118, of which 30 are marked. 50 are CNPs for queue pair 0x119.
"""

import socket
import struct
import sys
import time

if __name__ == "__main__":
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    for count, traffic_class, opcode, queue_pair in [
        (120, 106, 0x07, 0x118),
        (30, 107, 0x07, 0x118),
        (50, 194, 0x81, 0x119),
    ]:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, traffic_class)
        for sequence in range(count):
            header = struct.pack(">BBHII", opcode, 0, 0xFFFF, queue_pair, sequence)
            sender.sendto(header.ljust(1000, b"\0"), (sys.argv[1], 4791))
            time.sleep(0.005)
