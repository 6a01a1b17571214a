"""An Arista switch's eAPI, on the port given.

Arista's own templates (pyavd) write its running configuration, and it takes a command only if they
would write that same line. A request must be what Arista's client (pyeapi) would send. Sessions
are listed in the two forms that NAPALM's eos.py reads. It refuses any other command, such as
`write memory`. The file `running` has its configuration as it was last shown.
"""

import json
import re
from pathlib import Path
from typing import Any

import pyavd
from managed_switch import WRITER, Configuration, Refusal, is_staged, serve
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
        {"id": 3, "random_detect": marking("150", "kbytes", "1500", "10", "2")},
    ]
)
STARTUP = render(CONFIGURATION.running())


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


def sessions(timed: str | None) -> Any:
    listed = {"nightly": {"state": "pending"}}
    if not timed:
        return {"sessions": listed}
    if is_staged("before-4.32"):
        return {"sessions": listed | {timed: {"state": "pendingCommitTimer", "commitBy": 900}}}
    return {"sessions": listed, "commitTimerSessionName": timed, "commitTimerExpireTime": 900}


def run(user: str, commands: list[str]) -> Any:
    timed = "colleague" if is_staged("unconfirmed") else CONFIGURATION.timed()
    match [command.split(" ", 3) for command in commands]:
        case [["show", "running-config"]]:
            text = render(CONFIGURATION.running())
            Path("running").write_text(text)
            return {"output": text.replace("kbytes", "segments") if is_staged("segments") else text}
        case [["show", "startup-config"]]:
            return {"output": STARTUP.replace("1500", "900") if is_staged("unsaved") else STARTUP}
        case [["show", "configuration", "sessions", "detail"]]:
            return sessions(timed)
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
