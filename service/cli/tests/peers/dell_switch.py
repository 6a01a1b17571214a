"""RESTCONF of Dell Enterprise SONiC, on the port given.

Paths, types and ranges are those of sonic_qos_wred and sonic_qos_interfaces in Dell's Ansible
collection, dellemc.enterprise_sonic 4.1.0. It has no route that saves. The file `running` has its
profile as it was last shown.
"""

import json
from pathlib import Path
from typing import Any

from managed_switch import WRITER, Refusal, serve

QOS = "/restconf/data/openconfig-qos:qos/"
RANGES = {
    "green-min-threshold": range(1000, 12_480_001),
    "green-max-threshold": range(1000, 12_480_001),
    "green-drop-probability": range(101),
}
PROFILE = dict(zip(RANGES, ["150000", "1500000", "10"], strict=True)) | {
    "name": "ROCE",
    "ecn": "ECN_ALL",
    "wred-green-enable": True,
    "red-min-threshold": "1000",
}


def answer(user: str, method: str, target: str, body: Any) -> Any:
    match method, target.removeprefix(QOS):
        case "GET", "wred-profiles/wred-profile":
            Path("running").write_text(json.dumps(PROFILE))
            return {"openconfig-qos:wred-profile": [{"name": "ROCE", "config": PROFILE}]}
        case "GET", "queues/queue":
            queues = [
                {"name": name, "wred": {"config": {"wred-profile": profile}}}
                for name, profile in [("Ethernet1:3", "ROCE"), ("Ethernet1:13", "LOSSY")]
            ]
            return {"openconfig-qos:queue": queues}
        case "PATCH", "wred-profiles/wred-profile" if user == WRITER:
            (entry,) = body["openconfig-qos:wred-profile"]
            config = entry["config"]
            assert entry["name"] == config["name"] == "ROCE"
            for leaf, allowed in RANGES.items():
                if not isinstance(config[leaf], str) or int(config[leaf]) not in allowed:
                    raise Refusal(f"invalid value for {leaf}")
            PROFILE.update(config)
            return None
    raise Refusal(f"{user} may not {method} {target}")


if __name__ == "__main__":
    serve(answer, "application/yang-data+json")
