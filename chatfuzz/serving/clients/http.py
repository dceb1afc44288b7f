"""JSON over HTTP to the one address that the user gave."""

from __future__ import annotations

import base64
import json
import os
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import parse_qsl, quote

import httpx

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.case import Json
from chatfuzz.data.errors import ServingError
from chatfuzz.serving.specs import Spec

Value = TypeVar("Value")

BUSY = frozenset({408, 429, 502, 503, 504})
DECLINED = frozenset({400, 413, 422, 500, 501})
"""What servers answer when a request is at fault. llama.cpp gives 500 for a template's `raise_exception`."""
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5.0
MESSAGE_LIMIT = 300


@dataclass
class Declined(Exception):
    """The server turned one request down."""

    status: int
    message: str

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}"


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
            raise ServingError(
                f"{self.label}: {path} answered {self._complaint(response)}", self._message(response)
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

    def close(self) -> None:
        self._client.close()

    def _credential(self, url: httpx.URL) -> tuple[str, str]:
        if url.userinfo:
            return "Basic", base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        key = os.environ.get(self._settings.key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ServingError(f"${self._settings.key_env} holds a character that a header cannot carry.")
        return "Bearer", key

    def _send(self, path: str, body: Json) -> httpx.Response:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        attempts = self._settings.retries + 1
        for attempt in range(attempts):
            pause, said = FIRST_PAUSE * 2**attempt, ""
            try:
                response = self._client.request(method, path, content=content)
                if response.status_code == 500 and attempt == 0 and attempts > 1:
                    # A passing fault must not become a finding; a template's refusal comes again at once.
                    continue
            except httpx.TimeoutException:
                trouble = f"no answer within {self._settings.timeout:g} s"
            except httpx.RequestError as error:
                trouble = self._scrubbed(str(error) or type(error).__name__)
            else:
                if response.status_code not in BUSY:
                    return response
                said = self._message(response)
                trouble = f"HTTP {response.status_code}: {said}"
                asked = response.headers.get("Retry-After", "")
                pause = int(asked) if asked.isdecimal() else pause
            if attempt + 1 < attempts:
                time.sleep(min(pause, LONGEST_PAUSE))
        raise ServingError(
            f"{self.label}: {path} failed on attempt {attempts} of {attempts} ({trouble}). "
            "Check that the server is running at this address.",
            said,
        )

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
