"""What it costs to tell who is asking, by a key and by a token: `python -m benchmarks.identity`."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import AsyncMock

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa

from toolrein.gateway.identity import identify, take_token
from toolrein.oidc import Verifier
from toolrein.policy.policy import Policy
from toolrein.rules.formats import key_digest
from toolrein.rules.loader import load_rules
from toolrein.transport.downstream import Client

_USERS = 200
_ROUNDS = 50
_RULES = """
identity: {issuer: "%s", audience: toolrein}
agents:
  portal: {key_sha256: "%s"}
  support: {groups: [group-9]}
"""


async def _microseconds(policy: Policy, verifier: Verifier, keys: Sequence[str]) -> float:
    """The CPU time for each request, in the steps that the gateway takes before it reads a body."""
    settings, unused = policy.rules.identity, AsyncMock()
    assert settings
    others = [(f"x-header-{n}".encode(), b"a short value") for n in range(15)]
    scope = {"method": "POST", "path": "/v1/chat/completions", "query_string": b""}
    clients = [
        Client(scope | {"headers": [*others, (b"authorization", f"Bearer {key}".encode())]}, unused, unused)
        for key in keys
    ]
    began = time.process_time()
    for client in clients:
        token = take_token(policy, settings, client)
        user = await verifier.verify(settings, token) if token else None
        identify(policy, client.headers, None, b"", "", user)
    return (time.process_time() - began) / len(keys) * 1e6


async def main() -> None:
    key = rsa.generate_private_key(65537, 2048)
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)

    async def published(_: web.Request) -> web.Response:
        """One document serves for both discovery and the keys."""
        return web.json_response({"issuer": issuer, "jwks_uri": f"{issuer}/keys", "keys": [public]})

    app = web.Application()
    app.router.add_get("/{path:.*}", published)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    issuer = f"http://127.0.0.1:{runner.addresses[0][1]}"
    with TemporaryDirectory() as folder:
        (Path(folder) / "rules.yaml").write_text(_RULES % (issuer, key_digest("a-key")))
        policy, verifier = Policy(load_rules(Path(folder))), Verifier()
    claims = {"iss": issuer, "aud": "toolrein", "exp": time.time() + 3600}
    claims["groups"] = [f"group-{n}" for n in range(20)]
    first, *tokens = (jwt.encode(claims | {"sub": f"user-{n}"}, key, "RS256") for n in range(_USERS + 1))
    await _microseconds(policy, verifier, [first])  # fetches the keys
    await runner.cleanup()
    for name, keys in [
        ("an agent's key", ["a-key"] * _USERS * _ROUNDS),
        (f"a new token of {len(first)} characters", tokens),
        ("a token that was seen before", tokens * _ROUNDS),
    ]:
        print(f"{name}: {await _microseconds(policy, verifier, keys):.0f} µs")


if __name__ == "__main__":
    asyncio.run(main())
