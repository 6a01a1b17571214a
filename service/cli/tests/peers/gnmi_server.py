"""SONiC's gNMI server of a given release, on gRPC's own stack. It prints its port.

It follows gnmi_server/server.go and sonic_data_client in sonic-net/sonic-gnmi, branch by branch.
switch.json in the working directory stands for Redis: namespace, database, key, field. A table
that its list `failing` names cannot be read. A Set saves the configuration in saved.json. With
clients.pem there, a client must show a certificate that it verifies.
"""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc
from gnmi_service import serve, user
from pygnmi.spec.v080 import gnmi_pb2
from sonic_updater import Operation, Refusal, apply_patch, orchestrate

RELEASE = int(sys.argv[1])
STATE = Path("switch.json")
CLIENTS = Path("clients.pem")
HOST = "localhost"
ONE_SET = threading.Lock()


class GetFailure(Exception):
    """The server answers NotFound for all of these."""


def login(context: Any) -> str:
    """A client certificate's common name stands for a user."""
    if CLIENTS.exists():
        return str(context.auth_context()["x509_common_name"][0].decode())
    return user(context)


def locate(state: Any, target: str, names: list[str]) -> tuple[str, str, list[str]]:
    """The namespace, the database and the rest of a path."""
    has_several = "asic0" in state
    if target:
        database, _, namespace = target.partition("/")
        if RELEASE >= 202405 and not has_several:
            namespace = ""
    elif RELEASE >= 202405:
        database, namespace, names = names[0], names[1] if has_several else "", names[2:]
    else:
        database, namespace, names = names[0], "", names[1:]
    if (namespace or HOST) not in state:
        raise GetFailure(f"Invalid target dbNameSpace {namespace}")
    return namespace or HOST, database, names


def lookup(state: Any, target: str, names: list[str]) -> Any:
    namespace, database, (table, *rest) = locate(state, target, names)
    hashes = state[namespace].get(database, {})
    prefix = table + ("|" if database in ("CONFIG_DB", "STATE_DB") else ":")
    if rest:
        if prefix + rest[0] in hashes:
            return hashes[prefix + rest[0]]
        raise GetFailure(
            f"No valid entry found on {database} with key {prefix}{rest[0]}"
            if RELEASE >= 202605
            else "redis: nil"
        )
    if table in state.get("failing", []):
        raise GetFailure(
            f"Failed to find {database} {table} i/o timeout []"
            if RELEASE < 202405
            else f"redis Keys failed for {table}, pattern {prefix}* i/o timeout"
        )
    if RELEASE < 202405 and not any(key.startswith(table) for key in hashes):
        raise GetFailure(f"Failed to find {database} {table} <nil> []")
    if database == "COUNTERS_DB" and table != "COUNTERS":
        return hashes.get(table, {})
    return {key[len(prefix) :]: one for key, one in hashes.items() if key.startswith(prefix)}


def get(request: Any, context: Any) -> Any:
    login(context)
    state, reply = json.loads(STATE.read_text()), gnmi_pb2.GetResponse()
    # The server goes through a Go map, which has no order.
    for path in reversed(request.path):
        try:
            found = lookup(state, request.prefix.target, [element.name for element in path.elem])
        except GetFailure as failure:
            context.abort(grpc.StatusCode.NOT_FOUND, str(failure))
        value = gnmi_pb2.TypedValue(json_ietf_val=json.dumps(found).encode())
        reply.notification.add(prefix=request.prefix).update.add(path=path, val=value)
    return reply


def set_config(request: Any, context: Any) -> Any:
    if login(context) != "tuner":
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "read-only")
    edits = [(path, None) for path in request.delete]
    edits += [(update.path, json.loads(update.val.json_ietf_val)) for update in request.update]
    with ONE_SET:
        state = json.loads(STATE.read_text())
        patch: list[Operation] = []
        for path, value in edits:
            assert path.origin == "sonic-db"
            namespace, _, names = locate(state, "", [element.name for element in path.elem])
            pointer = "/".join(names).split("/")
            patch.append(([name.replace("~1", "/") for name in pointer], value))
        databases = state[namespace]
        try:
            databases["CONFIG_DB"] = apply_patch(databases["CONFIG_DB"], patch, RELEASE)
        except Refusal as refusal:
            context.abort(grpc.StatusCode.UNKNOWN, f"Error: {refusal}")
        orchestrate(databases)
        Path("saved.json").write_text(json.dumps(databases["CONFIG_DB"]))
        Path("switch.new").write_text(json.dumps(state))
        Path("switch.new").replace(STATE)
    return gnmi_pb2.SetResponse()


if __name__ == "__main__":
    initial = json.loads(STATE.read_text())
    for own in initial.values():
        if "ASIC_DB" in own:
            orchestrate(own)
    STATE.write_text(json.dumps(initial))
    options = [("grpc.max_send_message_length", 4 << 20)] if RELEASE >= 202605 else []
    service = SimpleNamespace(Get=get, Set=set_config, Capabilities=None, Subscribe=None)
    clients = CLIENTS.read_bytes() if CLIENTS.exists() else None
    serve(grpc.server(ThreadPoolExecutor(4), options=options), service, clients=clients)
