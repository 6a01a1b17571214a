"""A switch that streams OpenConfig from gRPC's own server, with TLS, on the port given.

Its leaves are in the working directory, as objects by path. Those of once.json are sent when a
subscription opens, and those of sampled.json at each interval. A null is a delete. It refuses a
subscription to QoS, or to Junos's own state, unless it has such leaves. It ends a connection with
GOAWAY over a second ping, as strict targets do.
"""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc
from gnmi_service import serve
from pygnmi.create_gnmi_path import gnmi_path_generator
from pygnmi.spec.v080 import gnmi_pb2

THREE_DAYS_AGO = time.time_ns() - 3 * 86_400 * 10**9


def capabilities(request: Any, context: Any) -> Any:
    return gnmi_pb2.CapabilityResponse(
        supported_models=[gnmi_pb2.ModelData(name="openconfig-interfaces")],
        supported_encodings=[gnmi_pb2.JSON, gnmi_pb2.JSON_IETF, gnmi_pb2.ASCII],
    )


def get(request: Any, context: Any) -> None:
    context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no such path")


def notifications(file: str, subtree: list[str]) -> Iterator[Any]:
    for text, value in json.loads(Path(file).read_text()).items():
        path = gnmi_path_generator(text)
        if [element.name for element in path.elem][: len(subtree)] != subtree:
            continue
        notification = gnmi_pb2.Notification(timestamp=THREE_DAYS_AGO)
        if value is None:
            notification.delete.append(path)
        elif isinstance(value, int):
            notification.update.add(path=path, val=gnmi_pb2.TypedValue(uint_val=value))
        else:
            encoded = gnmi_pb2.TypedValue(json_ietf_val=json.dumps(value).encode())
            notification.update.add(path=path, val=encoded)
        yield gnmi_pb2.SubscribeResponse(update=notification)


def subscribe(requests: Iterator[Any], context: Any) -> Iterator[Any]:
    (subscription,) = next(requests).subscribe.subscription
    subtree = [element.name for element in subscription.path.elem]
    is_absent = subtree[0] in ("qos", "state") and not list(notifications("sampled.json", subtree))
    if is_absent or subscription.mode != gnmi_pb2.SAMPLE:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no such path")
    yield from notifications("once.json", subtree)
    yield from notifications("sampled.json", subtree)
    yield gnmi_pb2.SubscribeResponse(sync_response=True)
    while context.is_active():
        time.sleep(subscription.sample_interval / 1e9)
        yield from notifications("sampled.json", subtree)


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.http2.max_ping_strikes", 1)])
    service = SimpleNamespace(Get=get, Set=None, Capabilities=capabilities, Subscribe=subscribe)
    serve(server, service, sys.argv[1])
