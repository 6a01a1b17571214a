"""Drives one of the lab's switches with pygnmi. Exits with 0 if all is as a SONiC switch would be."""

import sys
from typing import Any

from pygnmi.client import gNMIclient, gNMIException

PROFILE = "sonic-db:/CONFIG_DB/localhost/WRED_PROFILE/AZURE_LOSSLESS"
OCTETS = "COUNTERS/Ethernet0/SAI_PORT_STAT_IF_OUT_OCTETS"


def get(client: Any, path: str, target: str | None = None) -> Any:
    reply = client.get(path=[path], target=target, encoding="json_ietf")
    return reply["notification"][0]["update"][0]["val"]


def subscription(mode: str) -> dict[str, Any]:
    sampled = {"path": OCTETS, "mode": "sample", "sample_interval": 1_000_000_000}
    return {"subscription": [sampled], "mode": mode, "encoding": "json_ietf"}


def octets(message: Any) -> int:
    return int(message["update"]["update"][0]["val"])


def check_get_and_set(client: Any) -> None:
    assert "json_ietf" in client.capabilities()["supported_encodings"]
    assert get(client, "PORT_TABLE/Ethernet0", "APPL_DB")["oper_status"] == "up"
    assert len(get(client, "COUNTERS/Ethernet*", "COUNTERS_DB")) == 10
    assert "Ethernet8:3" in get(client, "COUNTERS/Ethernet8/Queues", "COUNTERS_DB")

    client.set(update=[(f"{PROFILE}/green_min_threshold", 500000)], encoding="json_ietf")
    try:
        client.set(update=[(f"{PROFILE}/green_max_threshold", 400000)], encoding="json_ietf")
        raise AssertionError("a maximum below the minimum was taken")
    except gNMIException as refusal:
        assert "green_max_threshold" in str(refusal)
    assert get(client, PROFILE)["green_min_threshold"] == "500000"


def check_subscribe(client: Any) -> None:
    once = list(client.subscribe2(subscribe=subscription("once"), target="COUNTERS_DB"))
    first = octets(once[0])
    stream = client.subscribe2(subscribe=subscription("stream"), target="COUNTERS_DB")
    assert any(octets(stream.get_update(timeout=60)) > first for _ in range(30))
    poll = client.subscribe2(subscribe=subscription("poll"), target="COUNTERS_DB")
    assert octets(poll.get_update(timeout=60)) > first


if __name__ == "__main__":
    host, port = sys.argv[1].split(":")
    with gNMIclient(target=(host, int(port)), username="", password="", insecure=True) as lab:
        check_get_and_set(lab)
        check_subscribe(lab)
