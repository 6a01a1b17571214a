"""A Cumulus switch's NVUE, on the port given.

Before it serves, NVIDIA's client (py-nvidia-cumulus) makes a change on it. From then on it takes
only the requests that that client made, and the few more that a timed revision needs.
"""

import threading
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from cumulus import Cumulus
from managed_switch import PASSWORDS, WRITER, Configuration, Refusal, serve, server_for
from requests import Session

CONFIGURATION = Configuration({"ecn": "enable"})
REVISIONS: dict[str, Any] = {}
DRAFTS: dict[str, Any] = {}
# Each write as its method, its route, the names of its query and the names in its body.
WRITES_SEEN: list[object] = []
is_learning = True


def apply(name: str, order: Any) -> None:
    revision, is_yes = REVISIONS[name], order["auto-prompt"]["ays"] == "ays_yes"
    if CONFIGURATION.timed() == name:
        CONFIGURATION.end_timer(keep=is_yes)
        revision["state"] = "applied" if is_yes else "ays_fail"
    elif DRAFTS[name]["max-threshold"] > 9_000_000:
        revision |= {"state": "apply_fail", "transition": {"issue": "switchd did not reload"}}
    else:
        timer = order.get("state-controls", {}).get("confirm")
        CONFIGURATION.commit(CONFIGURATION.running() | DRAFTS[name], name, timer)
        revision |= {"state": "confirm" if timer else "applied", "message": order.get("message")}


def answer(user: str, method: str, target: str, body: Any) -> Any:
    route, query = urlsplit(target).path.split("/")[1:], parse_qs(urlsplit(target).query)
    if method != "GET":
        names = sorted(set(body) - {"message", "state-controls"})
        write = (method, route[:2], len(route), sorted(query), names)
        WRITES_SEEN.extend([write] * is_learning)
        if user != WRITER or write not in WRITES_SEEN:
            raise Refusal(f"{user} may not {write}")
    for name, revision in REVISIONS.items():
        if revision["state"] == "confirm" and CONFIGURATION.timed() != name:
            revision["state"] = "confirm_fail"
    match method, *map(unquote, route):
        case "GET", "nvue_v1", "qos", "congestion-control":
            return {"default-global": {"traffic-class": {"3": CONFIGURATION.running()}}}
        case "GET", "nvue_v1", "interface":
            return {"Ethernet1": {}}
        case "GET", "nvue_v1", "revision":
            return REVISIONS
        case "GET", "nvue_v1", "revision", name:
            return REVISIONS[name]
        case "POST", "nvue_v1", "revision":
            name = str(len(REVISIONS) + 1)
            return {name: REVISIONS.setdefault(name, {"state": "pending"})}
        case "PATCH", "nvue_v1", "qos", "congestion-control":
            DRAFTS[query["rev"][0]] = body["default-global"]["traffic-class"]["3"]
        case "PATCH", "nvue_v1", "revision", name:
            apply(name, body)
        case _:
            raise Refusal(f"no route {target}")
    return {}


def let_nvidias_client_configure() -> None:
    server, session = server_for(answer, 0), Session()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    session.verify, session.trust_env = "cert.pem", False
    api = Cumulus(f"https://127.0.0.1:{server.server_port}", (WRITER, PASSWORDS[WRITER]), session)
    api.revision.create()
    curve = {"min-threshold": 147456, "max-threshold": 1474560, "probability": 10}
    profiles = {"default-global": {"traffic-class": {"3": curve}}}
    api.qos.patch(rev=api.revision.rev, data=profiles, target_path="congestion-control")
    api.revision.apply()
    assert api.revision.is_applied()


if __name__ == "__main__":
    let_nvidias_client_configure()
    is_learning = False
    serve(answer)
