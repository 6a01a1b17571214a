"""A small SONiC switch on gRPC's own server, with TLS and logins. It prints its port.

The certificate and key are cert.pem and key.pem in the working directory.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import grpc
from gnmi_service import serve, user
from pygnmi.spec.v080 import gnmi_pb2

DATABASES: dict[str, Any] = {
    "COUNTERS_DB": {
        "COUNTERS_PORT_NAME_MAP": {"Ethernet0": "oid:0x1"},
        "COUNTERS": {
            "oid:0x1": {
                "SAI_PORT_STAT_IF_IN_OCTETS": "9007199254740993",
                "SAI_PORT_STAT_IF_OUT_OCTETS": 7,
            }
        },
    },
    "CONFIG_DB": {
        "QUEUE": {"Ethernet0|3": {"wred_profile": "ROCE"}},
        "WRED_PROFILE": {
            "ROCE": {
                "ecn": "ecn_all",
                "wred_green_enable": "true",
                "green_min_threshold": "100000",
                "green_max_threshold": "400000",
            }
        },
    },
}


def get(request: Any, context: Any) -> Any:
    user(context)
    reply = gnmi_pb2.GetResponse()
    for path in request.path:
        node = DATABASES.get(request.prefix.target, {})
        for element in path.elem:
            if element.name not in node:
                context.abort(grpc.StatusCode.NOT_FOUND, "no such path")
            node = node[element.name]
        value = gnmi_pb2.TypedValue(json_ietf_val=json.dumps(node).encode())
        reply.notification.add(prefix=request.prefix).update.add(path=path, val=value)
    return reply


def locate(path: Any) -> tuple[dict[str, str], str]:
    database, namespace, table, key, field = (element.name for element in path.elem)
    assert (path.origin, namespace) == ("sonic-db", "localhost")
    return DATABASES[database][table][key], field


def set_fields(request: Any, context: Any) -> Any:
    if user(context) != "tuner":
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "read-only")
    for entry, field in map(locate, request.delete):
        del entry[field]
    for update in request.update:
        entry, field = locate(update.path)
        entry[field] = json.loads(update.val.json_ietf_val)
    profile = DATABASES["CONFIG_DB"]["WRED_PROFILE"]["ROCE"]
    assert int(profile["green_min_threshold"]) <= int(profile["green_max_threshold"])
    return gnmi_pb2.SetResponse()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4))
    service = SimpleNamespace(Get=get, Set=set_fields, Capabilities=None, Subscribe=None)
    serve(server, service)
