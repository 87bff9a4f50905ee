"""Clients of the AWS emulator, as the account's root."""

import functools
import http.client
import json
from typing import Any

from bed.state import AWS_KEYS, Bed


class Aws:
    def __init__(self, bed: Bed):
        if not bed.aws_url:
            raise RuntimeError("this bed was started with --no-aws; start one without it")
        self._bed = bed
        self._clients: dict[tuple[str, str], Any] = {}

    @functools.cached_property
    def _session(self) -> Any:
        import boto3  # Slow to import, and many beds never need it.

        return boto3.Session(AWS_KEYS["AWS_ACCESS_KEY_ID"], AWS_KEYS["AWS_SECRET_ACCESS_KEY"])

    def client(self, service: str, region: str | None = None) -> Any:
        from botocore.config import Config

        key = (service, region or self._bed.region)
        if key not in self._clients:
            config = Config(read_timeout=900, retries={"total_max_attempts": 1}, proxies={}, inject_host_prefix=False)
            self._clients[key] = self._session.client(*key, endpoint_url=self._bed.aws_url, config=config)
        return self._clients[key]

    def control(self, path: str, body: Any = None) -> Any:
        """Calls one of the fakes' /_bed/ endpoints."""
        connection = http.client.HTTPConnection(self._bed.aws_url.removeprefix("http://"), timeout=240)
        try:
            connection.request(
                "POST", path, json.dumps({} if body is None else body), {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        if response.status >= 400:
            raise RuntimeError(f"{path} answered {response.status}: {text}")
        return json.loads(text)
