"""Stands in for eight paging services, and refuses what their published contracts refuse.

The first part of a request's path names the service. Each request adds a line to `received.jsonl`.
While the file `failing` holds a share, that share of requests fails, in ways that the seed decides.
The file `script.json` may give, for each service, its first answers: [status, headers, body], or
"throttled".

Sources: PagerDuty/developer-docs (Events API v2), Opsgenie's Alert API, MicrosoftDocs/msteams-docs
(`connectors-using.md`) and standard-webhooks. Slack's, Feishu's, DingTalk's and WeCom's limits are
known from their clients' code.
"""

import base64
import hmac
import json
import random
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

KEY = "0123456789abcdef0123456789abcdef"
SECRET = "SECexample"
WEBHOOK_KEY = bytes(range(32))

Facts = dict[str, Any]
Answer = tuple[int, dict[str, str], str]


@dataclass
class Request:
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    raw: bytes
    body: Any


class BreachError(Exception):
    pass


def need(holds: object, rule: str) -> None:
    if not holds:
        raise BreachError(rule)


def mac(key: bytes, message: bytes) -> str:
    return base64.b64encode(hmac.digest(key, message, "sha256")).decode()


def feishu_sign(secret: str, second: str) -> str:
    return mac(f"{second}\n{secret}".encode(), b"")


def dingtalk_sign(secret: str, millisecond: str) -> str:
    return mac(secret.encode(), f"{millisecond}\n{secret}".encode())


def webhook_sign(name: str, second: str, body: bytes) -> str:
    return "v1," + mac(WEBHOOK_KEY, f"{name}.{second}.".encode() + body)


def pagerduty(request: Request) -> Facts:
    body = request.body
    need(len(request.raw) <= 512_000 and body["routing_key"] == KEY, "size and routing key")
    if request.path == "/v2/change/enqueue":
        need(0 < len(body["payload"]["summary"]) <= 1024, "summary")
        return {"action": "change", "text": body["payload"]["summary"]}
    need(request.path == "/v2/enqueue" and 0 < len(body["dedup_key"]) <= 255, "path and dedup key")
    need(body["event_action"] in ("trigger", "acknowledge", "resolve"), "action")
    facts = {"action": body["event_action"], "key": body["dedup_key"]}
    if body["event_action"] == "trigger":
        payload = body["payload"]
        need(0 < len(payload["summary"]) <= 1024 and payload["source"], "summary and source")
        need(payload["severity"] in ("critical", "error", "warning", "info"), "severity")
        facts["text"] = payload["summary"]
    return facts


def jira(request: Request) -> Facts:
    body = request.body
    need(request.headers["authorization"] == f"GenieKey {KEY}", "key")
    if found := re.fullmatch(r"/v2/alerts/([^/]+)/(close|acknowledge)", request.path):
        need(request.query == {"identifierType": "alias"} and isinstance(body, dict), "alias")
        return {"action": found[2].replace("close", "resolve"), "key": found[1]}
    need(request.path == "/v2/alerts" and body["message"], "path and message")
    for field, most in ("message", 130), ("alias", 512), ("description", 15_000), ("entity", 512):
        need(len(body.get(field, "")) <= most, field)
    need(sum(len(name) + len(text) for name, text in body["details"].items()) <= 8000, "details")
    need(len(body["tags"]) <= 20 and all(len(tag) <= 50 for tag in body["tags"]), "tags")
    need(re.fullmatch("P[1-5]", body["priority"]), "priority")
    return {"action": "trigger", "key": body["alias"], "text": body["description"]}


def slack(request: Request) -> Facts:
    text = request.body["text"]
    need(0 < len(text) <= 40_000, "length")
    need(not re.search("[<>]|&(?!amp;|lt;|gt;)", text), "escaping")
    return {"text": text}


def teams(request: Request) -> Facts:
    need(len(request.raw) <= 28_000 and request.body["type"] == "message", "size and type")
    [attachment] = request.body["attachments"]
    card = attachment["content"]
    need(attachment["contentType"] == "application/vnd.microsoft.card.adaptive", "content type")
    need(card["type"] == "AdaptiveCard" and float(card["version"]) <= 1.4, "card")
    return {"text": "\n".join(run["text"] for block in card["body"] for run in block["inlines"])}


def feishu(request: Request) -> Facts:
    body = request.body
    need(len(request.raw) <= 20_000 and body["msg_type"] == "text", "size and type")
    need(isinstance(body["timestamp"], str), "the time is a string")
    need(abs(int(body["timestamp"]) - time.time()) < 3600, "seconds")
    need(body["sign"] == feishu_sign(SECRET, body["timestamp"]), "signature")
    need("<at" not in body["content"]["text"], "a ping")
    return {"text": body["content"]["text"]}


def dingtalk(request: Request) -> Facts:
    query, text = request.query, request.body["text"]["content"]
    need(len(request.raw) <= 20_000 and request.body["msgtype"] == "text", "size and type")
    need(query["access_token"] == KEY and "Weir" in text, "token and keyword")
    need(abs(int(query["timestamp"]) / 1000 - time.time()) < 3600, "milliseconds")
    need(query["sign"] == dingtalk_sign(SECRET, query["timestamp"]), "signature")
    return {"text": text}


def wecom(request: Request) -> Facts:
    text = request.body["text"]["content"]
    need(request.query["key"] == KEY and request.body["msgtype"] == "text", "key and type")
    need(0 < len(text.encode()) <= 2048 and "<@" not in text, "bytes, and no ping")
    return {"text": text}


def webhook(request: Request) -> Facts:
    name, second = request.headers["webhook-id"], request.headers["webhook-timestamp"]
    need("." not in name and abs(int(second) - time.time()) < 300, "id and time")
    signatures = request.headers["webhook-signature"].split(" ")
    need(webhook_sign(name, second, request.raw) in signatures, "signature")
    need(len(request.raw) < 20_000 and request.body["timestamp"], "size and timestamp")
    kind, data = request.body["type"], request.body["data"]
    actions = {"firing": "trigger", "acknowledged": "acknowledge", "resolved": "resolve"}
    action = actions.get(kind.removeprefix("alarm."), kind)
    text = data.get("summary") or data.get("text")
    return {"action": action, "key": data.get("key"), "text": text, "id": name}


# Each with its success, and its rate limits as so many requests in so many seconds.
SERVICES: dict[str, tuple[Callable[[Request], Facts], Answer, list[tuple[int, int]]]] = {
    "pagerduty": (pagerduty, (202, {}, '{"status": "success"}'), [(120, 60)]),
    "jira": (jira, (202, {}, '{"requestId": "ID"}'), []),
    "slack": (slack, (200, {}, "ok"), [(4, 3)]),
    "teams": (teams, (200, {}, "1"), [(4, 1), (60, 30), (100, 3600), (150, 7200)]),
    "feishu": (feishu, (200, {}, '{"code": 0}'), [(100, 60), (5, 1)]),
    "dingtalk": (dingtalk, (200, {}, '{"errcode": 0}'), [(20, 60)]),
    "wecom": (wecom, (200, {}, '{"errcode": 0}'), [(20, 60)]),
    "webhook": (webhook, (204, {}, ""), []),
}
THROTTLED: dict[str, Answer] = {
    "pagerduty": (429, {}, '{"status": "throttle event"}'),
    "jira": (429, {"X-RateLimit-State": "THROTTLED"}, '{"message": "Too many requests"}'),
    "slack": (429, {"Retry-After": "1"}, "rate_limited"),
    "teams": (200, {}, "Microsoft Teams endpoint returned HTTP error 429"),
    "feishu": (400, {}, '{"code": 9499, "msg": "too many request"}'),
    "dingtalk": (200, {}, '{"errcode": 130101, "errmsg": "send too fast"}'),
    "wecom": (200, {}, '{"errcode": 45009, "errmsg": "api freq out of limit"}'),
    "webhook": (429, {}, ""),
}
FAILURES: list[Answer] = [(500, {}, "oops"), (503, {}, ""), (429, {"Retry-After": "1"}, "")]

chance = random.Random(sys.argv[1])
arrivals: dict[str, list[float]] = defaultdict(list)
script: dict[str, list[Answer | Literal["throttled"]]] = defaultdict(list)


class Alerts:
    """Jira's alerts. It carries out a request after answering it, and is slower to create than to close.

    The file `slow` holds the seconds that a creation takes, and `lost` how many of them fail.
    """

    def __init__(self) -> None:
        self.open: set[str] = set()
        self.queue: list[tuple[float, str, Facts]] = []
        self.statuses: dict[str, str] = {}
        self.lost = int(number_in("lost"))

    def accept(self, facts: Facts) -> str:
        name = f"request-{len(self.queue) + len(self.statuses)}"
        delay = number_in("slow") if facts["action"] == "trigger" else 0
        self.queue.append((time.monotonic() + delay, name, facts))
        return name

    def work(self) -> None:
        for job in sorted(job for job in self.queue if job[0] <= time.monotonic()):
            self.queue.remove(job)
            self.statuses[job[1]] = self.carry_out(job[2]["action"], job[2]["key"])
            Path("open-alerts").write_text(f"{len(self.open)} open, {len(self.queue)} queued")

    def carry_out(self, action: str, alias: str) -> str:
        if action == "trigger" and self.lost:
            self.lost -= 1
            return "Internal error"
        if action == "trigger":
            self.open.add(alias)
            return "Created alert"
        if alias not in self.open:
            return "Alert does not exist"
        if action == "resolve":
            self.open.remove(alias)
        return "Closed alert" if action == "resolve" else "Acknowledged alert"

    def status(self, name: str) -> Answer:
        self.work()
        if (status := self.statuses.get(name)) is None:
            return 404, {}, '{"message": "Request not found. It might not be processed, yet."}'
        data = {"success": status.endswith("ed alert"), "status": status}
        return 200, {}, json.dumps({"data": data})


def number_in(file: str) -> float:
    try:
        return float(Path(file).read_text())
    except (OSError, ValueError):
        return 0.0


alerts = Alerts()


class Server(HTTPServer):
    def service_actions(self) -> None:
        alerts.work()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        name = self.path.removeprefix("/jira/v2/alerts/requests/")
        is_known = self.headers["authorization"] == f"GenieKey {KEY}"
        self.answer(*(alerts.status(name) if is_known else (401, {}, "{}")))

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        if len(raw := self.rfile.read(length)) < length:
            return
        url = urlsplit(self.path)
        service, _, rest = url.path[1:].partition("/")
        check, success, limits = SERVICES[service]
        answer: Answer | None = success
        try:
            need(self.headers.get_content_type() == "application/json", "content type")
            for most, seconds in limits:
                recent = [then for then in arrivals[service] if then > time.monotonic() - seconds]
                need(len(recent) < most, "rate")
            headers = {name.lower(): value for name, value in self.headers.items()}
            query = dict(parse_qsl(url.query))
            facts = check(Request(f"/{rest}", query, headers, raw, json.loads(raw.decode())))
        except (BreachError, KeyError, TypeError, ValueError) as breach:
            facts = {"breach": repr(breach)}
            answer = THROTTLED[service] if breach.args == ("rate",) else (400, {}, "invalid")
        arrivals[service].append(time.monotonic())
        accepted = answer is success
        if script[service]:
            scripted, accepted = script[service].pop(0), False
            answer = THROTTLED[service] if scripted == "throttled" else scripted
        elif chance.random() < number_in("failing"):
            # A request that gets no answer may have been taken all the same.
            answer = chance.choice([*FAILURES, None, None])
            accepted = accepted and answer is None and chance.random() < 0.5
        if accepted and service == "jira":
            name = alerts.accept(facts)
            answer = answer and (202, {}, answer[2].replace("ID", name))
        facts |= {"service": service, "accepted": accepted, "time": time.monotonic()}
        with Path("received.jsonl").open("a") as log:
            log.write(json.dumps(facts) + "\n")
        if answer:
            self.answer(*answer)

    def answer(self, status: int, headers: dict[str, str], body: str) -> None:
        body = body.replace("URL", self.path)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body.encode()))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())


def main() -> None:
    example = webhook_sign("msg_1", "1700000000", b'{"type":"alarm.firing"}')
    assert example == "v1,5/X3coj5D7LouM6QGaFnuYDZ3FwJDSYegGUTOPgQVZo="
    example = feishu_sign("example-secret", "1700000000")
    assert example == "Gs3YRutIJpVN2FvEXKXHU6bEj2pVdSriQ0niig9EbUk="
    assert dingtalk_sign(SECRET, "1700000000000") == "uroalHrWHORz59talE1o26b8HuX2kOp8WlAN91F9Pj0="
    if Path("script.json").exists():
        script.update(json.loads(Path("script.json").read_text()))
    Path("received.jsonl").touch()
    # One request at a time, so that the log has them in the order in which they came.
    server = Server(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
