"""Verifies the tokens of an OpenID Connect provider, for the gateway and for the console's sign-in."""

import asyncio
import math
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
import msgspec

from toolrein.core.cache import Cache, SizedCache
from toolrein.core.errors import BadKey, ProxyError
from toolrein.core.identity import MAX_LABEL_LENGTH
from toolrein.core.log import log
from toolrein.core.network import proxy_for
from toolrein.rules.identity import IdentityProvider, is_secure_url

# Only public-key algorithms: with HS256, whoever can read the provider's keys could sign.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
LEEWAY_SECONDS = 30  # for clocks that differ
REFRESH_SECONDS = 300.0
FETCH_GAP_SECONDS = 2.0  # after a fetch that failed or did not bring the wanted key, no token causes another
FETCH_TIMEOUT_SECONDS = 5.0
MAX_TOKEN_LENGTH = 32 * 1024
MAX_DOCUMENT_BYTES = 512 * 1024
_SEEN_BYTES = 32 * 2**20

_JWT = re.compile(r"ey[\w-]+=*\.[\w-]+=*\.[\w-]*=*", re.ASCII)
_JWT_IN_TEXT = re.compile(r"(?<![\w-])" + _JWT.pattern, re.ASCII)
# A token for Azure's models may well come from the issuer that also names our users.
_AZURE_AUDIENCE = re.compile(r"https://(cognitiveservices|ai|ml)\.azure\.(com|us|cn)/?")
_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class VerifiedUser(msgspec.Struct, frozen=True):
    name: str
    groups: tuple[str, ...]
    expires: float  # in seconds since the epoch


class BadToken(BadKey):
    """A token that is refused. The message names the cause, and quotes nothing from the token."""

    code = "bad_token"


class ProviderDown(ProxyError):
    """A token may be good or bad: the provider's keys cannot be fetched, and none that we hold fits."""

    status = 503
    code = "identity_provider_down"
    retry_may_help = True


def looks_like_token(text: str) -> bool:
    """Whether `text` has the form of a signed JWT, whoever issued it."""
    return _JWT.fullmatch(text) is not None


def is_meant_for(settings: IdentityProvider, text: str) -> bool:
    """Whether `text` presents itself as a user's token, and not as a model provider's own credential."""
    if not text.startswith("ey"):
        return False
    issuer, audiences = _addresses(text)
    if any(each in settings.audience for each in audiences):
        return True
    return issuer == settings.issuer and not any(map(_AZURE_AUDIENCE.fullmatch, audiences))


def holds_token(settings: IdentityProvider, text: str) -> bool:
    """Whether a user's token is somewhere in `text`, as in a cookie, whose value may be percent-encoded."""
    return "eyJ" in text and any(is_meant_for(settings, each) for each in _JWT_IN_TEXT.findall(unquote(text)))


def _unverified_addresses(text: str) -> tuple[str, tuple[str, ...]]:
    """The issuer and the audiences that a token claims. Text that is no token has none."""
    import jwt

    try:
        claims = jwt.decode(text, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        claims = {}
    audience = claims.get("aud")
    return str(claims.get("iss")), tuple(map(str, audience if isinstance(audience, list) else [audience]))


_addresses = SizedCache(_unverified_addresses, _SEEN_BYTES, growth=2)


class Verifier:
    """Keeps each issuer's keys and the tokens that they verified. It belongs to one event loop."""

    def __init__(self) -> None:
        self._issuers: dict[str, _Issuer] = {}

    async def verify(
        self, settings: IdentityProvider, token: str, *, audience: str | None = None, nonce: str | None = None
    ) -> VerifiedUser:
        """The user whom `token` names. Raises `BadToken` or `ProviderDown`.

        `audience` is the console's client, and replaces those of `settings`. With `nonce`, the token must be
        the ID token of that sign-in.
        """
        issuer = await self._issuer(settings)
        audiences = (audience,) if audience else settings.audience
        question = token, audience, nonce, settings.audience, settings.user, settings.groups
        user = issuer.seen.get(question)
        if user is not None and time.time() < user.expires + LEEWAY_SECONDS:
            return user
        # What can be refused without a key is refused first, so that it causes no fetch.
        header, claims = _read(token, settings.issuer, audiences)
        if nonce is not None and (
            claims.get("nonce") != nonce or claims.get("azp") not in (None, *audiences)
        ):
            raise BadToken("The token belongs to another sign-in: its nonce or client does not match.")
        if audience and nonce is None and _is_an_agents(token, claims.get("azp"), settings, audience):
            raise BadToken("The token is for the proxy too, so an agent may hold it.")
        await issuer.check_signature(token, header)
        user = VerifiedUser(
            _name(claims, settings.user), _groups(claims, settings.groups), int(claims["exp"])
        )
        return issuer.seen.put(question, user, 2 * len(token))

    async def discovery(self, settings: IdentityProvider) -> Mapping[str, Any]:
        """The provider's discovery document. Raises `ProviderDown` if it has never been fetched."""
        issuer = await self._issuer(settings)
        if not issuer.document:
            await issuer.fetch()
        return issuer.document

    async def _issuer(self, settings: IdentityProvider) -> "_Issuer":
        issuer = self._issuers.get(settings.issuer)
        if issuer is None:
            issuer = self._issuers[settings.issuer] = _Issuer(settings.issuer)
        age = time.monotonic() - issuer.asked_at
        if age > REFRESH_SECONDS and issuer.document:
            fetching = issuer.start_fetch()
            if age > 2 * REFRESH_SECONDS:  # after a quiet spell, a key may have been withdrawn long ago
                await asyncio.shield(fetching)
        return issuer


class _Issuer:
    """One provider's discovery document and keys, as they were last fetched."""

    def __init__(self, url: str) -> None:
        self.document: Mapping[str, Any] = {}
        self.seen: Cache[tuple[object, ...], VerifiedUser] = Cache(_SEEN_BYTES)
        self.asked_at = -math.inf  # when the last fetch ended, well or not
        self._url = url
        self._keys: list[dict[str, Any]] = []
        self._is_down = False
        self._in_vain_at = -math.inf  # when a fetch last failed, or did not bring the key that it was for
        self._fetching: asyncio.Task[None] | None = None

    async def check_signature(self, token: str, header: Mapping[str, Any]) -> None:
        if self._has_signed(token, header):
            return
        may_be_new = "kid" not in header or all(key.get("kid") != header["kid"] for key in self._keys)
        if may_be_new and await self.fetch():
            if self._has_signed(token, header):
                return
            self._in_vain_at = time.monotonic()
        raise BadToken("The token's signature was not made with a key of the identity provider.")

    def _has_signed(self, token: str, header: Mapping[str, Any]) -> bool:
        import jwt

        algorithm = header["alg"]
        for key in self._keys:
            is_named = "kid" not in header or key.get("kid") == header["kid"]
            if is_named and key.get("use", "sig") == "sig" and key.get("alg", algorithm) == algorithm:
                try:
                    jwt.api_jws.decode(token, jwt.PyJWK(key, algorithm), algorithms=ALGORITHMS)
                except (jwt.PyJWTError, ValueError, TypeError):
                    continue
                return True
        return False

    async def fetch(self) -> bool:
        """Fetch the keys, unless that has just been in vain, and say whether it was done. Raises `ProviderDown`.

        Nobody waits out the gap, since anyone can make up a token, and would then keep a request open.
        """
        is_due = time.monotonic() - self._in_vain_at >= FETCH_GAP_SECONDS
        if is_due:
            await asyncio.shield(self.start_fetch())
        if self._is_down:
            raise ProviderDown("The identity provider's keys cannot be fetched. toolrein's log says why.")
        return is_due

    def start_fetch(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
                document, keys = await _published(self._url)
        except (aiohttp.ClientError, OSError, ValueError, RecursionError) as error:
            if not self._is_down:
                log.warning("Cannot fetch the keys of %s: %s", self._url, str(error) or "it took too long")
            self._is_down, self._in_vain_at = True, time.monotonic()
        else:
            if any(key not in keys for key in self._keys):
                self.seen = Cache(_SEEN_BYTES)
            self.document, self._keys, self._is_down = document, keys, False
        finally:
            self.asked_at = time.monotonic()


async def _published(issuer: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """An issuer's discovery document and its keys."""
    async with aiohttp.ClientSession(headers={"User-Agent": "toolrein"}) as http:
        document = await _get(http, issuer.rstrip("/") + "/.well-known/openid-configuration")
        if document.get("issuer") != issuer:
            raise ValueError(f"it calls itself {document.get('issuer')!r}, and `issuer` must be exactly that")
        key_set = await _get(http, str(document.get("jwks_uri")))
    return document, msgspec.convert(key_set.get("keys"), list[dict[str, Any]])


async def _get(http: aiohttp.ClientSession, url: str) -> dict[str, Any]:
    if not is_secure_url(url):
        raise ValueError(f"{url!r} is not an https URL")
    parts = urlsplit(url)
    proxy = proxy_for(parts.scheme, parts.hostname or "")
    async with http.get(url, proxy=proxy, allow_redirects=False) as reply:
        if reply.status != 200:
            raise ValueError(f"{url} answered {reply.status}")
        body = bytearray()
        async for chunk in reply.content.iter_any():
            body += chunk
            if len(body) > MAX_DOCUMENT_BYTES:
                raise ValueError(f"{url} sent more than {MAX_DOCUMENT_BYTES} bytes")
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except msgspec.DecodeError:
        raise ValueError(f"{url} did not send a JSON object") from None


def _read(token: str, issuer: str, audiences: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A token's header and claims, with everything checked but its signature."""
    import jwt

    if len(token) > MAX_TOKEN_LENGTH:
        raise BadToken(f"The token is over {MAX_TOKEN_LENGTH} characters.")
    try:
        parts = jwt.decode_complete(
            token,
            audience=audiences,
            issuer=[issuer],
            leeway=LEEWAY_SECONDS,
            options={
                "verify_signature": False,
                "verify_iss": True,
                "verify_aud": True,
                "verify_exp": True,
                "verify_nbf": True,
                "require": ["iss", "aud", "exp"],
            },
        )
    except jwt.InvalidIssuerError:
        raise BadToken("The token's issuer is not the one in `identity.issuer`.") from None
    except jwt.InvalidAudienceError:
        raise BadToken("The token's audience is not one that toolrein accepts.") from None
    except jwt.ExpiredSignatureError:
        raise BadToken("The token has expired. Get a new one from the identity provider.") from None
    except jwt.ImmatureSignatureError:
        raise BadToken("The token is not valid yet. Check the clocks.") from None
    except jwt.MissingRequiredClaimError as error:
        raise BadToken(f"The token has no `{error.claim}` claim.") from None
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError):
        raise BadToken("The token is not a well-formed JWT.") from None
    if parts["header"].get("alg") not in ALGORITHMS:
        raise BadToken(f"The token's algorithm is not one of {', '.join(ALGORITHMS)}.")
    return parts["header"], parts["payload"]


def _is_an_agents(token: str, issued_to: object, settings: IdentityProvider, console: str) -> bool:
    """Whether a token that names the console's client was issued for the proxy. Some providers list both."""
    has_own_client = console not in settings.audience
    return (
        has_own_client
        and issued_to != console
        and not set(settings.audience).isdisjoint(_addresses(token)[1])
    )


def _claim(claims: object, path: str) -> object:
    """The claim at `path`. A dot may lead into an object (Keycloak) or be part of a name (Auth0)."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    inner = (_claim(claims.get(path[:n]), path[n + 1 :]) for n, letter in enumerate(path) if letter == ".")
    return next((value for value in inner if value is not None), None)


def _name(claims: dict[str, Any], path: str) -> str:
    value = _claim(claims, path)
    name = str(value) if type(value) in (str, int) else ""
    if not name.strip():
        raise BadToken(f"The token has no `{path}` claim to name its user.")
    if len(name) > MAX_LABEL_LENGTH or _NOT_IN_A_NAME.search(name):
        raise BadToken(f"The token's `{path}` is over {MAX_LABEL_LENGTH} characters, or is not plain text.")
    # Many providers let people type in any address. Cognito writes the flag as text.
    if str(claims.get(f"{path}_verified")).lower() == "false":
        raise BadToken(f"The identity provider has not verified the token's `{path}`.")
    return name


def _groups(claims: dict[str, Any], path: str) -> tuple[str, ...]:
    value = _claim(claims, path)
    if value is None:
        # Read as "no groups", such a token would escape each rule that restricts a group.
        if _claim(claims.get("_claim_names"), path) or (path == "groups" and claims.get("hasgroups")):
            raise BadToken(
                "The identity provider left the groups out of the token, since the user has too many. "
                "Have it send only the groups that are assigned to the application, or use roles."
            )
        return ()
    if isinstance(value, str):
        value = value.split() if path in ("scope", "scp") else [value]
    if not isinstance(value, list | dict) or any(
        type(group) not in (str, int) or _NOT_IN_A_NAME.search(str(group)) for group in value
    ):
        raise BadToken(f"The token's `{path}` claim is not a list of names.")
    return tuple(map(str, value))
