"""Seeded throttling of a JSON-protocol service, such as ssm or states.

POST /_bed/throttle with {"service": "ssm", "seed": 1, "rate": 0.3, "containing": "/project/"} throttles that share
of the requests whose body holds that text; with {} it stops. Either answers with the number throttled before.
"""

import random

from bed.emulator.plugins import Answer, Emulator, Request


def install(emulator: Emulator) -> None:
    throttle = Throttle()
    emulator.route(lambda request: request.path == "/_bed/throttle", throttle.configure)
    emulator.route(throttle.covers, throttle.refuse)


class Throttle:
    def __init__(self) -> None:
        self._rule: dict = {}
        self._dice = random.Random()
        self._count = 0

    def configure(self, request: Request) -> Answer:
        self._rule, count, self._count = request.json(), self._count, 0
        self._dice.seed(self._rule.get("seed", 0))
        return 200, {"throttled": count}

    def covers(self, request: Request) -> bool:
        rule = self._rule
        return request.service == rule.get("service") and rule.get("containing", "").encode() in request.body

    def refuse(self, _request: Request) -> Answer | None:
        if self._dice.random() >= self._rule.get("rate", 0):
            return None
        self._count += 1
        return 400, {"__type": "ThrottlingException", "message": "Rate exceeded"}
