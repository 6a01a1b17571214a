"""OpenConfig's queue-management profiles on gRPC's own server, with TLS, on the port given.

pygnmi's messages are older than the commit-confirmed extension, so that is decoded by its field
numbers in gnmi_ext.proto, and behaves as gnmi-commit-confirmed.md of openconfig/reference says. Its
queues have the names and ids of openconfig/featureprofiles' qos_basic_test, where AF1 is number 3.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import grpc
from gnmi_service import serve, user
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from managed_switch import WRITER, Configuration, is_staged
from pygnmi.create_gnmi_path import gnmi_path_degenerator
from pygnmi.spec.v080 import gnmi_pb2

CURVE = "qos/queue-management-profiles/queue-management-profile[name=ROCE]/wred/uniform/config/"
# The leaves' types in JSON_IETF.
LEAVES = {"min-threshold": str, "max-threshold": str, "max-drop-probability-percent": int}
CONFIGURATION = Configuration(
    dict(zip(LEAVES, ["150000", "1500000", 10], strict=True)) | {"enable-ecn": True}
)
QUEUE_IDS = {"BE1": 1, "BE0": 2, "AF1": 3, "AF2": 4, "AF3": 5, "AF4": 6, "NC1": 7}
EXTENSION_COMMIT = 4
ID, COMMIT, CONFIRM, CANCEL, SET_ROLLBACK_DURATION = range(1, 6)


def get(request: Any, context: Any) -> Any:
    user(context)
    profile = {"name": "ROCE", "wred": {"uniform": {"config": CONFIGURATION.running()}}}
    bound = {"AF1": "ROCE", "AF3": "LOSSY"}
    queues = [
        {"name": name, "config": {"name": name, "queue-management-profile": profile}}
        for name, profile in bound.items()
    ]
    port = {"interface-id": "Ethernet1", "output": {"queues": {"queue": queues}}}
    ids = [{"name": name, "config": {"queue-id": number}} for name, number in QUEUE_IDS.items()]
    tree = {
        "qos/queue-management-profiles": {"openconfig-qos:queue-management-profile": [profile]},
        "qos/interfaces": {"openconfig-qos:interface": [port]},
        # Arista's deviations have no queue-id.
        "qos/queues": {"openconfig-qos:queue": [] if is_staged("no-ids") else ids},
    }[gnmi_path_degenerator(request.path[0])]
    reply, value = gnmi_pb2.GetResponse(), json.dumps(tree).encode()
    reply.notification.add().update.add(path=request.path[0]).val.json_ietf_val = value
    return reply


def fields(encoded: bytes) -> dict[int, bytes]:
    return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(encoded))}


def seconds(rollback: bytes) -> int:
    return int(Duration.FromString(fields(rollback)[1]).seconds)


def set_(request: Any, context: Any) -> Any:
    if user(context) != WRITER:
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "Authorization denied")
    extensions = [fields(each.SerializeToString()) for each in request.extension]
    commit = fields(extensions[0][EXTENSION_COMMIT]) if extensions else {}
    name, is_new = commit.get(ID, b"").decode(), not commit or COMMIT in commit
    timed = "colleague" if is_staged("unconfirmed") else CONFIGURATION.timed()
    if is_new == bool(timed):
        why = f"commit {timed} awaits confirmation" if timed else "no commit is waiting"
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, why)
    if timed and name != timed:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"commit {timed} awaits confirmation")
    if is_new:
        curve = CONFIGURATION.running()
        for update in request.update:
            leaf = gnmi_path_degenerator(update.path).removeprefix(CURVE)
            curve[leaf] = json.loads(update.val.json_ietf_val)
            assert isinstance(curve[leaf], LEAVES[leaf])
        CONFIGURATION.commit(curve, name, seconds(commit[COMMIT]) if commit else None)
    elif SET_ROLLBACK_DURATION in commit:
        CONFIGURATION.restart_timer(seconds(commit[SET_ROLLBACK_DURATION]))
    else:
        assert CONFIRM in commit or CANCEL in commit
        CONFIGURATION.end_timer(keep=CONFIRM in commit)
    return gnmi_pb2.SetResponse()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1))
    service = SimpleNamespace(Get=get, Set=set_, Capabilities=None, Subscribe=None)
    serve(server, service, sys.argv[1])
