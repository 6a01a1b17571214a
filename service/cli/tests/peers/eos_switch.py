"""An Arista switch's eAPI, on the port given.

Arista's own templates (pyavd) write its running configuration, and it takes a command only if they
would write that same line. A request must be what Arista's client (pyeapi) would send.
"""

import json
import re
from typing import Any

import pyavd
from managed_switch import WRITER, Configuration, Refusal, serve
from pyeapi.eapilib import EapiConnection

MARKING = re.compile(
    r"random-detect ecn minimum-threshold (\d+) (\w+) maximum-threshold (\d+) \w+"
    r" max-mark-probability (\d+)(?: weight (\d+))?"
)


def marking(kmin: str, units: str, kmax: str, pmax: str, weight: str | None) -> Any:
    threshold = {"units": units, "min": int(kmin), "max": int(kmax), "max_probability": int(pmax)}
    return {"ecn": {"threshold": threshold | ({"weight": int(weight)} if weight else {})}}


def render(queues: Any) -> str:
    model = {
        "qos_profiles": [{"name": "ROCE", "trust": "dscp", "uc_tx_queues": queues}],
        "ethernet_interfaces": [{"name": "Ethernet1", "service_profile": "ROCE"}],
    }
    return str(pyavd.get_device_config(model))


CONFIGURATION = Configuration(
    [
        {"id": 1, "random_detect": marking("7", "mbytes", "9", "1", None)},
        {"id": 3, "random_detect": marking("144", "kbytes", "1440", "10", "2")},
    ]
)


def seconds(command: str) -> int | None:
    timer = re.fullmatch(r"commit timer (\d\d):(\d\d):(\d\d)", command)
    if not timer and command != "commit":
        raise Refusal(f"Invalid input: {command}")
    return 3600 * int(timer[1]) + 60 * int(timer[2]) + int(timer[3]) if timer else None


def configure(session: str, lines: list[str], commit: str) -> None:
    queues = CONFIGURATION.running()
    for line in lines:
        if curve := MARKING.fullmatch(line):
            kmin, units, kmax, pmax, weight = curve.groups()
            queues[1]["random_detect"] = marking(kmin, units, kmax, pmax, weight)
    rendered = iter(line.strip() for line in render(queues).splitlines())
    if not all(line in rendered for line in lines) or "uc-tx-queue 3" not in lines:
        raise Refusal(f"Invalid input: {lines}")
    CONFIGURATION.commit(queues, session, seconds(commit))


def run(user: str, commands: list[str]) -> Any:
    timed = CONFIGURATION.timed()
    match [command.split(" ", 3) for command in commands]:
        case [["show", "running-config"]]:
            return {"output": render(CONFIGURATION.running())}
        case [["show", "configuration", "sessions", "detail"]]:
            others = {"nightly": {"state": "pending"}}
            return {
                "sessions": others | ({timed: {"state": "pendingCommitTimer"}} if timed else {})
            }
        case _ if user != WRITER:
            raise Refusal("Authorization denied")
        case [["configure", "session", name, "abort" | "commit" as end]] if name == timed:
            CONFIGURATION.end_timer(keep=end == "commit")
        case [["configure", "session", name, command]] if name == timed:
            CONFIGURATION.restart_timer(seconds(command) or 0)
        case [["configure", "session", name], *_]:
            configure(name, commands[1:-1], commands[-1])
        case _:
            raise Refusal(f"Invalid input: {commands}")
    return {}


def answer(user: str, method: str, target: str, call: Any) -> Any:
    commands = call["params"]["cmds"]
    theirs = json.loads(EapiConnection().request(commands, call["params"]["format"], call["id"]))
    assert call | {"streaming": False} == theirs
    assert (method, target, commands[0]) == ("POST", "/command-api", "enable")
    try:
        return {"result": [{}] * (len(commands) - 1) + [run(user, commands[1:])]}
    except Refusal as refusal:
        data = [{}, {"errors": [str(refusal)]}]
        return {"error": {"code": 1002, "message": "CLI command failed", "data": data}}


if __name__ == "__main__":
    serve(answer)
