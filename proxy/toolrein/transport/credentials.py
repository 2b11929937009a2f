"""The clouds' own credentials, found and renewed by their makers' libraries. Each library is an extra."""

import asyncio
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, ClassVar

from yarl import URL

from toolrein.core.errors import UpstreamFailed
from toolrein.core.log import log

_AWS_HOST = re.compile(r"\bbedrock(?:-runtime(?:-fips)?|-mantle)?\.([a-z]+(?:-[a-z]+)+-\d+)\.")
_RENEW_SECONDS = 300  # before a token expires
_REST_SECONDS = 2  # after a failure, so that waiting requests do not each repeat a slow search


class NoCredential(UpstreamFailed):
    code = "no_credential"


class Credentials:
    """One upstream's. The libraries block, so they run on a thread that no other work waits for."""

    extra: ClassVar[str]
    variables: ClassVar[tuple[str, ...]]  # any of these says that we are meant to use credentials of our own
    advice: ClassVar[str]

    def __init__(self, region: str | None) -> None:
        self.are_configured = any(map(os.environ.get, self.variables))
        self.secrets: tuple[str, ...] = ()  # the latest that we sent
        self._region = region
        self._thread = ThreadPoolExecutor(1, "credentials")
        self._failure = 0.0, ""

    async def headers(self, upstream: str, method: str, url: URL, body: bytes) -> dict[str, str]:
        """The headers that authorize one attempt. Raises NoCredential."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._checked, upstream, method, url, body)

    def _checked(self, upstream: str, method: str, url: URL, body: bytes) -> dict[str, str]:
        until, advice = self._failure
        if time.monotonic() >= until:
            try:
                return self._headers(method, url, body)
            except ImportError:
                advice = f"Install toolrein[{self.extra}], or set `api_key_env` in the rules."
            except Exception as error:  # the libraries have no base class in common
                log.error("No credential for the upstream `%s`: %s", upstream, error)
                advice = f"{self.advice}, or set `api_key_env` in the rules. toolrein's log has the cause."
            self._failure = time.monotonic() + _REST_SECONDS, advice
        raise NoCredential(f"toolrein has no credential for the upstream `{upstream}`. {advice}")

    def _headers(self, method: str, url: URL, body: bytes) -> dict[str, str]:
        raise NotImplementedError

    def _remember(self, secret: str | None) -> None:
        if secret and secret not in self.secrets:
            self.secrets = (secret, *self.secrets[:3])


class AwsCredentials(Credentials):
    extra = "bedrock"
    variables = (
        "AWS_ACCESS_KEY_ID",
        "AWS_PROFILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    )
    advice = "Give it AWS credentials, such as AWS_ACCESS_KEY_ID or AWS_PROFILE, and a `region`"

    @cached_property
    def _session(self) -> Any:
        from botocore.session import Session

        return Session()

    def _headers(self, method: str, url: URL, body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        host = url.host or ""
        if (found := self._session.get_credentials()) is None:
            raise LookupError("botocore found no AWS credentials")
        if not (region := self._region or self._usual_region(host)):
            raise LookupError("it has no `region`, and AWS_REGION is not set")
        credentials, request = found.get_frozen_credentials(), AWSRequest(method, str(url), data=body)
        SigV4Auth(credentials, "bedrock-mantle" if "bedrock-mantle." in host else "bedrock", region).add_auth(
            request
        )
        self._remember(credentials.token)
        return {name.lower(): value for name, value in request.headers.items()}

    def _usual_region(self, host: str) -> Any:
        named = _AWS_HOST.search(host)
        return (
            named[1] if named else os.environ.get("AWS_REGION") or self._session.get_config_variable("region")
        )


class GoogleCredentials(Credentials):
    extra = "vertex"
    variables = ("GOOGLE_APPLICATION_CREDENTIALS",)
    advice = "Give it Google credentials, such as GOOGLE_APPLICATION_CREDENTIALS"

    @cached_property
    def _found(self) -> Any:
        import google.auth

        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]

    def _headers(self, method: str, url: URL, body: bytes) -> dict[str, str]:
        from google.auth.transport.requests import Request

        if not self._found.valid:
            self._found.refresh(Request())
        headers: dict[str, str] = {}
        self._found.apply(headers)
        self._remember(self._found.token)
        return headers


class AzureCredentials(Credentials):
    extra = "azure"
    variables = ("AZURE_CLIENT_ID", "AZURE_TOKEN_CREDENTIALS")
    advice = "Give it an Entra identity, such as AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET"

    def __init__(self, region: str | None) -> None:
        super().__init__(region)
        self._tokens: dict[str, Any] = {}  # by scope: some of the library's sources keep none

    @cached_property
    def _found(self) -> Any:
        from azure.identity import DefaultAzureCredential

        return DefaultAzureCredential()

    def _headers(self, method: str, url: URL, body: bytes) -> dict[str, str]:
        scope = f"https://{'ai' if '/v1/' in url.path else 'cognitiveservices'}.azure.com/.default"
        token = self._tokens.get(scope)
        if token is None or token.expires_on < time.time() + _RENEW_SECONDS:
            token = self._tokens[scope] = self._found.get_token(scope)
        self._remember(token.token)
        return {"authorization": f"Bearer {token.token}"}
