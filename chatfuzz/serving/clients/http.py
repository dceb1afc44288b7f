"""JSON over HTTP to the one address that the user gave."""

from __future__ import annotations

import base64
import json
import os
import ssl
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import parse_qsl, quote

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.backoff import BUSY, asked_pause
from chatfuzz.data.case import Json
from chatfuzz.data.errors import Absent, ServingError
from chatfuzz.serving.patience import outage_seconds
from chatfuzz.serving.specs import Spec

Value = TypeVar("Value")

DECLINED = frozenset({400, 413, 422, 500, 501})
"""What servers answer when a request is at fault. llama.cpp gives 500 for a template's `raise_exception`."""
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5.0
MESSAGE_LIMIT = 300
LOAD_SECONDS = 600.0
"""For a first request that makes the server load its model. A time-out would abort the load."""
_FIRST_RETRIES = 2
"""By default, for an address that has never answered: it is more likely wrong than away."""


@dataclass
class Declined(Exception):
    """The server turned one request down."""

    status: int
    message: str

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}"


@dataclass
class _Trouble(Exception):
    """What may pass if the request is sent again."""

    words: str
    said: str = ""
    pause: float = 0.0


class Server:
    def __init__(self, kind: str, address: str, settings: Connection) -> None:
        url = _url(kind, address)
        query = dict(parse_qsl(url.query.decode()))
        if query.keys() - {"model"}:
            raise ServingError(
                f"A {kind} address takes no query but ?model=NAME. Put a key in ${settings.key_env}."
            )
        # People paste the base URL of their OpenAI client, which ends in /v1.
        path = url.path.rstrip("/").removesuffix("/v1")
        base = url.copy_with(userinfo=b"", query=None, fragment=None, path=path)
        self.model = query.get("model", settings.model)
        self.label = f"{kind}:{base}" + (f"?model={quote(query['model'])}" if query else "")
        self._settings = settings
        self.loads = False
        """Its next answer may wait for a model to load."""
        self.started: ExitStack | None = None
        """Stops the server, if chatfuzz has started it."""
        self._answered = False
        scheme, credential = self._credential(url)
        self._secrets = [secret for secret in (credential, url.password or url.username) if secret]
        headers = {"Content-Type": "application/json"}
        if credential:
            headers["Authorization"] = f"{scheme} {credential}"
        # A proxy or a redirect would send conversations and the key to an address that the user never gave.
        self._client = httpx.Client(
            base_url=base,
            headers=headers,
            timeout=settings.timeout,
            trust_env=False,
            follow_redirects=False,
            verify=ssl.create_default_context(),
        )

    def ask(self, path: str, body: Json, read: Callable[[Json], Value]) -> Value:
        """POST a body, or GET if it is None, and `read` the answer. Raises Declined or ServingError."""
        response = self._send(path, body)
        if response.status_code in DECLINED:
            raise Declined(response.status_code, self._message(response))
        if not response.is_success:
            said = self._message(response)
            off = response.status_code == 404 or (response.status_code == 403 and "disabled" in said)
            raise (Absent if off else ServingError)(
                f"{self.label}: {path} answered {self._complaint(response)}", said
            )
        try:
            return read(response.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ServingError(
                f"{self.label}: {path} did not answer as this kind of server does "
                f"({self._message(response)}). Check the address, the kind and the server's version.",
                self._message(response),
            ) from None

    def require(self, path: str, body: Json, read: Callable[[Json], Value]) -> Value:
        """Ask something that a working server always answers."""
        try:
            return self.ask(path, body, read)
        except Declined as declined:
            raise ServingError(
                f"{self.label}: {path} answered {declined}. See the server's log.", declined.message
            ) from None

    def about(self, path: str) -> dict[str, Json]:
        """What the server says of itself, if it does: a proxy may pass on only the routes that it knows."""
        with suppress(httpx.RequestError, ValueError):
            response = self._client.get(path)
            if response.is_success and isinstance(answer := response.json(), dict):
                return answer
        return {}

    def only_model(self, names: list[str]) -> str:
        if len(names) != 1:
            raise ServingError(
                f"{self.label} has {len(names)} models ({', '.join(names)}). "
                f"Choose one: {self.label}?model=NAME"
            )
        return names[0]

    def close(self) -> None:
        self._client.close()
        if self.started is not None:
            self.started.close()

    def _credential(self, url: httpx.URL) -> tuple[str, str]:
        if url.userinfo:
            return "Basic", base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        key = os.environ.get(self._settings.key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ServingError(f"${self._settings.key_env} holds a character that a header cannot carry.")
        return "Bearer", key

    def _send(self, path: str, body: Json) -> httpx.Response:
        content = None if body is None else json.dumps(body)
        outage = 0.0 if self.started else outage_seconds(answered=self._answered)
        growing = wait_exponential(FIRST_PAUSE, LONGEST_PAUSE)

        def pause(state: RetryCallState) -> float:
            trouble = state.outcome and state.outcome.exception()
            return max(growing(state), trouble.pause if isinstance(trouble, _Trouble) else 0.0)

        def enough(state: RetryCallState) -> bool:
            return state.attempt_number > self._retries and (state.seconds_since_start or 0.0) >= outage

        retrying = Retrying(retry=retry_if_exception_type(_Trouble), wait=pause, stop=enough, reraise=True)
        try:
            response = retrying(self._attempt, path, content)
            if response.status_code == 500 and self._settings.retries:
                # A passing fault must not become a finding; a template's refusal comes again at once.
                response = retrying(self._attempt, path, content)
            return response
        except _Trouble as trouble:
            attempts = retrying.statistics["attempt_number"]
            raise ServingError(
                f"{self.label}: {path} failed on attempt {attempts} of {attempts} ({trouble.words}). "
                "Check that the server is running at this address.",
                trouble.said,
            ) from None

    @property
    def _retries(self) -> int:
        chosen = self._answered or "retries" in self._settings.model_fields_set
        return self._settings.retries if chosen else _FIRST_RETRIES

    def _attempt(self, path: str, content: str | None) -> httpx.Response:
        seconds = max(self._settings.timeout, LOAD_SECONDS * self.loads)
        timeout = httpx.Timeout(self._settings.timeout, read=seconds)
        try:
            response = self._client.request(
                "POST" if content else "GET", path, content=content, timeout=timeout
            )
        except httpx.TimeoutException:
            raise _Trouble(f"no answer within {seconds:g} s") from None
        except httpx.RequestError as error:
            raise _Trouble(self._scrubbed(str(error) or type(error).__name__)) from None
        self._answered = True
        if response.status_code in BUSY:
            said = self._message(response)
            raise _Trouble(f"HTTP {response.status_code}: {said}", said, asked_pause(response.headers))
        self.loads = self.loads and content is None
        return response

    def _complaint(self, response: httpx.Response) -> str:
        status = f"HTTP {response.status_code}"
        if 300 <= response.status_code < 400:
            return f"{status}. Redirects are not followed: give the server's own address."
        if response.status_code in (401, 403):
            return f"{status}. Put a valid key in ${self._settings.key_env}."
        return f"{status}: {self._message(response)}. Check the address, the kind and the server's version."

    def _message(self, response: httpx.Response) -> str:
        try:
            error = response.json()["error"]
            message = str(error["message"] if isinstance(error, dict) else error)
        except (ValueError, LookupError, TypeError):
            message = response.text
        return self._scrubbed(message).strip()[:MESSAGE_LIMIT]

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="")):
                text = text.replace(spelling, "***")
        return text


def _url(kind: str, address: str) -> httpx.URL:
    try:
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host and "@" not in url.path + url.fragment:
            return url
    except httpx.InvalidURL:
        pass
    # The address is not repeated, because it may hold a password.
    raise ServingError(f"A {kind} server is given as {kind}:http://HOST:PORT.")


def connect(spec: Spec) -> Server:
    return Server(spec.text.partition(":")[0], spec.rest, spec.settings)


def connect_started(spec: Spec, running: AbstractContextManager[str]) -> Server:
    """Closing it stops the server."""
    with ExitStack() as stack:
        settings = spec.settings.model_copy(update={"model": None})
        server = Server(spec.text.partition(":")[0], stack.enter_context(running), settings)
        server.label, server.started = spec.text, stack.pop_all()
    return server
