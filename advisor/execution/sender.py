"""Calls webhooks on a schedule, and stops after the first call that fails."""

import secrets
import threading
import time
from collections.abc import Mapping
from urllib.parse import quote

import httpx

from advisor import __version__
from advisor.models.load import Call, CallResponse
from advisor.sources.errors import submit_daemon_task
from advisor.sources.trust import create_ssl_context

MAX_IN_FLIGHT = 200
_CONNECT_TIMEOUT_S = 5
_BURST_INTERVAL_S = 0.01
"""The minimum delay between calls, so that an error can stop a burst before all of it is sent."""
_ERROR_MESSAGES: Mapping[type[Exception], str] = {
    httpx.ConnectError: "could not connect",
    httpx.ConnectTimeout: f"could not connect within {_CONNECT_TIMEOUT_S} s",
    httpx.ReadError: "lost its connection",
    httpx.RemoteProtocolError: "lost its connection",
}


class WebhookSender:
    """Uses daemon threads, so that a slow response never blocks the program's exit."""

    def __init__(self, base_url: str, auth: tuple[str, str] | None) -> None:
        self.tag = f"drill-{secrets.token_hex(6)}-"
        """Precedes the call's index in the User-Agent, which n8n saves with the execution."""
        self.responses: dict[int, CallResponse | None] = {}
        self.stop_reason: str | None = None
        self._base_url = base_url
        self._semaphore = threading.Semaphore(MAX_IN_FLIGHT)
        self._stop = threading.Event()
        self._pending = 0
        self._client = httpx.Client(
            auth=auth,
            follow_redirects=False,
            verify=create_ssl_context(),
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S),
            # A keep-alive connection that the server has just closed would fail the call.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    @property
    def is_sending(self) -> bool:
        return self._pending > 0 and not self._stop.is_set()

    @property
    def is_saturated(self) -> bool:
        return list(self.responses.values()).count(None) >= MAX_IN_FLIGHT

    def start(self, calls: Mapping[int, Call]) -> None:
        self._pending = len(calls)
        submit_daemon_task(lambda: self._dispatch_calls(calls))

    def stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason
        self._stop.set()

    def _dispatch_calls(self, calls: Mapping[int, Call]) -> None:
        started, interval_s = time.monotonic(), 0.0
        for index, call in calls.items():
            self._semaphore.acquire()
            if self._stop.wait(max(started + call.at_s - time.monotonic(), interval_s)):
                return
            self.responses[index] = None
            self._pending, interval_s = self._pending - 1, _BURST_INTERVAL_S
            threading.Thread(target=self._send_call, args=(index, call), daemon=True).start()

    def _send_call(self, index: int, call: Call) -> None:
        started = time.monotonic()
        method, url, body = call.webhook.method, self._build_url(call), call.webhook.body or None
        agent = f"n8n-advisor/{__version__} ({self.tag}{index})"
        headers = {**call.webhook.headers, "user-agent": agent}
        status, size, error = None, 0, None
        try:
            with self._client.stream(method, url, content=body, headers=headers) as response:
                status = response.status_code
                size = sum(len(part) for part in response.iter_bytes())
            if not response.is_success:
                redirect = ", a redirect, which is never followed" if response.is_redirect else ""
                error = f"got HTTP {status}{redirect}"
        except (httpx.HTTPError, httpx.InvalidURL) as failure:
            # `str(failure)` can quote a header, which may hold a secret.
            error = _ERROR_MESSAGES.get(type(failure), f"failed ({type(failure).__name__})")
            if "CERTIFICATE" in str(failure):
                error = "met a certificate that is not trusted (see SSL_CERT_FILE)"
        if error:
            self.stop(f"call {index + 1} {error}")
        self.responses[index] = CallResponse(time.monotonic() - started, status, size, error)
        self._semaphore.release()

    def _build_url(self, call: Call) -> str:
        query = call.webhook.query
        if call.webhook.is_probe:
            seconds = round(call.hold_s / max(call.children, 1), 3)
            query = f"seconds={seconds}&bytes={call.response_bytes}&children={call.children}"
        return f"{self._base_url}/{quote(call.webhook.path)}{'?' * bool(query)}{query}"
