"""Identity providers on loopback: `oidc-provider-mock`, and one of our own for what that cannot do."""

import json
import os
import threading
import time
import warnings
from contextlib import contextmanager
from datetime import timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qs, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from werkzeug.serving import make_server

AUDIENCE = "toolrein"
_ONE_REQUEST = threading.Lock()


class MockProvider:
    """A running `oidc-provider-mock`. It takes any client id, secret and redirect URI."""

    def __init__(self, port):
        self.port = port
        self.issuer = f"http://localhost:{port}"

    def authorize(self, url, user):
        """Submit the sign-in form at `url` as `user`, and return where the browser is sent next."""
        parts = urlsplit(url)
        return self._post(f"{parts.path}?{parts.query}", {"sub": user})[0]["location"]

    def token(self, user, audience=AUDIENCE, nonce=None):
        """An ID token for `user`, by the authorization code flow."""
        client = {"client_id": audience, "redirect_uri": "http://localhost/back"}
        query = {**client, "response_type": "code", "scope": "openid email profile"}
        if nonce:
            query["nonce"] = nonce
        back = self.authorize(f"/oauth2/authorize?{urlencode(query)}", user)
        code = parse_qs(urlsplit(back).query)["code"][0]
        form = {**client, "client_secret": "any", "grant_type": "authorization_code", "code": code}
        return json.loads(self._post("/oauth2/token", form)[1])["id_token"]

    def _post(self, target, form):
        connection = HTTPConnection("localhost", self.port, timeout=20)
        try:
            headers = {"content-type": "application/x-www-form-urlencoded"}
            connection.request("POST", target, urlencode(form), headers)
            reply = connection.getresponse()
            body = reply.read()
            assert reply.status < 400, body
            return reply.headers, body
        finally:
            connection.close()


@contextmanager
def mock_provider(users, lifetime=3600):
    """Run `oidc-provider-mock` with `users`, which maps each `sub` to its other claims."""
    with warnings.catch_warnings(record=True):  # Authlib turns its own deprecation warnings on
        warnings.simplefilter("ignore")
        import oidc_provider_mock

    app = oidc_provider_mock.app(
        user_claims=[oidc_provider_mock.User(sub=sub, claims=claims) for sub, claims in users.items()],
        access_token_max_age=timedelta(seconds=lifetime),
    )

    def quiet_app(environ, start_response):
        """The mock uses deprecated parts of Authlib, and pytest would make each warning an error."""
        with _ONE_REQUEST, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(app(environ, start_response))

    server = make_server("127.0.0.1", 0, quiet_app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with mock.patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"):
            yield MockProvider(server.server_port)
    finally:
        server.shutdown()
        server.server_close()


def new_key(algorithm):
    if algorithm == "EdDSA":
        return ed25519.Ed25519PrivateKey.generate()
    if algorithm.startswith("ES"):
        curve = {"ES256": ec.SECP256R1, "ES384": ec.SECP384R1, "ES512": ec.SECP521R1}[algorithm]
        return ec.generate_private_key(curve())
    return rsa.generate_private_key(65537, 2048)


class Issuer:
    """A provider that signs any claims, rotates its keys, goes down and counts fetches. Use it in `with`."""

    def __init__(self):
        self.keys = {}  # the published ones, by id: (algorithm, private key)
        self.fetches = 0  # of the discovery document, with which each fetch of the keys starts
        self.is_down = False
        self.document = {}  # fields that replace those of the discovery document
        self.answers = {}  # bytes that replace the answer at a path
        self.add_key("first")
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = issuer._answer(self.path)
                self.send_response(503 if issuer.is_down else 200 if body else 404)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_key(self, kid, algorithm="ES256"):
        self.keys[kid] = algorithm, new_key(algorithm)

    def claims(self, user="ana", **claims):
        """Good claims for `user`, changed by `claims`. One that is None is left out."""
        good = {"iss": self.issuer, "aud": AUDIENCE, "sub": user, "exp": int(time.time()) + 3600}
        return {name: value for name, value in (good | claims).items() if value is not None}

    def token(self, user="ana", *, kid="first", **claims):
        algorithm, key = self.keys[kid]
        payload = json.dumps(self.claims(user, **claims)).encode()
        return jwt.api_jws.encode(payload, key, algorithm, {"kid": kid})

    def _answer(self, path):
        if path == "/.well-known/openid-configuration":
            self.fetches += 1
            answer = {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys"} | self.document
        elif path == "/keys":
            answer = {
                "keys": [
                    jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
                    for kid, (algorithm, key) in self.keys.items()
                ]
            }
        else:
            return self.answers.get(path, b"")
        return self.answers.get(path, json.dumps(answer).encode())
