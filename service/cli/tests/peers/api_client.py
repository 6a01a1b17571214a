"""Checks a server's OpenAPI document, and the answer of each plain GET against it.

The arguments are the server's URL, and a device and port that it has history of.
"""

import json
import sys
from typing import Any
from urllib.request import ProxyHandler, build_opener

import jsonschema
import openapi_spec_validator


def main(url: str, device: str, port: str) -> None:
    client = build_opener(ProxyHandler({}))
    document: dict[str, Any] = json.load(client.open(f"{url}/api/v1/openapi.json"))
    openapi_spec_validator.validate(document)
    checked = 0
    for route, methods in document["paths"].items():
        success = methods.get("get", {}).get("responses", {}).get("200")
        if success is None or "{" in route or "/peer/" in route:
            continue
        query = f"device={device}&port={port}&devices={device}&hosts=gpu001&since=1h+ago"
        answer = client.open(f"{url}{route}?{query}")
        kind = answer.headers.get_content_type()
        described = success["content"][kind]["schema"]
        schema = {"allOf": [described], "components": document["components"]}
        values = [answer.read().decode()] if kind == "text/plain" else map(json.loads, answer)
        for value in values:
            jsonschema.validate(value, schema)
            checked += 1
    assert checked > 12


if __name__ == "__main__":
    main(*sys.argv[1:])
