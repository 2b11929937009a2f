"""What the verifier accepts, and how often it asks the provider."""

import asyncio
import base64
import hmac
import json
import random
import time

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support.oidc import AUDIENCE, Issuer, new_key
from support.proxy import eventually
from toolrein import oidc
from toolrein.oidc import BadToken, ProviderDown, Verifier
from toolrein.rules.identity import IdentityProvider


class Rig:
    def __init__(self, issuer, runner):
        self.issuer, self.run, self.verifier = issuer, runner.run, Verifier()

    def settings(self, **keys):
        return IdentityProvider(**{"issuer": self.issuer.issuer, "audience": AUDIENCE, **keys})

    def verify(self, token, nonce=None, **keys):
        return self.run(self.verifier.verify(self.settings(**keys), token, nonce=nonce))

    def outcomes(self, tokens):
        """What came of each token, when all are presented at once."""

        async def together():
            each = (self.verifier.verify(self.settings(), token) for token in tokens)
            return await asyncio.gather(*each, return_exceptions=True)

        return {type(each) for each in self.run(together())}


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def rig(issuer, monkeypatch):
    monkeypatch.setattr(oidc, "FETCH_GAP_SECONDS", 0)
    with asyncio.Runner() as runner:
        yield Rig(issuer, runner)


def encoded(part):
    data = part if isinstance(part, bytes) else json.dumps(part).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def signed_by_a_stranger(issuer, kid):
    return jwt.encode(issuer.claims(), new_key("ES256"), "ES256", {"kid": kid} if kid else None)


@pytest.mark.parametrize("algorithm", ["RS256", "PS384", "ES256", "ES512", "EdDSA"])
def test_public_key_algorithms_are_accepted_with_or_without_a_key_id(rig, issuer, algorithm):
    issuer.add_key("k", algorithm)
    assert rig.verify(issuer.token(kid="k")).name == "ana"
    assert rig.verify(jwt.encode(issuer.claims("bo"), issuer.keys["k"][1], algorithm)).name == "bo"


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"iss": "https://other.example"}, "issuer"),
        ({"iss": "http://127.0.0.1"}, "issuer"),
        ({"iss": None}, "no `iss`"),
        ({"aud": "toolrein-2"}, "audience"),
        ({"aud": ["tool", "rein"]}, "audience"),
        ({"aud": None}, "no `aud`"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "no `exp`"),
        ({"exp": "soon"}, "well-formed"),
        ({"exp": float("inf")}, "well-formed"),
        ({"nbf": 2**33}, "not valid yet"),
        ({"padding": "x" * oidc.MAX_TOKEN_LENGTH}, "over 32768 characters"),
    ],
)
def test_wrong_claims_are_refused_by_name_and_cause_no_fetch(rig, issuer, claims, cause):
    with pytest.raises(BadToken, match=cause):
        rig.verify(issuer.token(**claims))
    assert issuer.fetches == 0


def test_clocks_may_differ_a_little(rig, issuer):
    now = time.time()
    assert rig.verify(issuer.token(exp=now - 5)).name == "ana"
    assert rig.verify(issuer.token(nbf=now + 5, iat=now + 5, aud=["other", AUDIENCE])).name == "ana"


@pytest.mark.parametrize("algorithm", ["none", "None", "HS256", None, ["ES256"]])
def test_a_token_cannot_choose_a_weaker_algorithm(rig, issuer, algorithm):
    public = (
        issuer.keys["first"][1].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    )
    body = f"{encoded({'alg': algorithm, 'kid': 'first'})}.{encoded(issuer.claims())}"
    signature = hmac.digest(public, body.encode(), "sha256") if algorithm == "HS256" else b""
    with pytest.raises(BadToken, match="algorithm"):
        rig.verify(f"{body}.{encoded(signature)}")


@pytest.mark.parametrize("kid", ["first", "unknown", None])
def test_another_key_is_refused(rig, issuer, kid):
    with pytest.raises(BadToken, match="signature"):
        rig.verify(signed_by_a_stranger(issuer, kid))


def test_a_damaged_token_is_refused_and_never_quoted(rig, issuer):
    token, dice = issuer.token(groups=["staff"]), random.Random(1)
    rig.verify(token)
    for _ in range(300):
        at = dice.randrange(len(token) - 2)
        damaged = (
            token[:at] + dice.choice(["", ".", "é", "AA", "\udc80", token[at].swapcase()]) + token[at + 1 :]
        )
        oidc.is_meant_for(rig.settings(), damaged)
        if damaged != token:
            with pytest.raises(BadToken) as refusal:
                rig.verify(damaged)
            assert not any(part in refusal.value.message for part in token.split("."))


@pytest.mark.parametrize(
    ("path", "claims", "groups"),
    [
        ("groups", {}, ()),
        ("groups", {"groups": ["Everyone", "Sales EMEA"]}, ("Everyone", "Sales EMEA")),
        ("groups", {"groups": "Domain Users"}, ("Domain Users",)),
        (
            "roles",
            {"roles": ["Agent.Use"], "hasgroups": True, "_claim_names": {"groups": "a"}},
            ("Agent.Use",),
        ),
        ("https://example.com/roles", {"https://example.com/roles": ["a"]}, ("a",)),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, ("a",)),
        ("resource_access.my.app.roles", {"resource_access": {"my.app": {"roles": ["a"]}}}, ("a",)),
        ("scp", {"scp": "read write"}, ("read", "write")),
    ],
)
def test_groups_are_read_as_providers_write_them(rig, issuer, path, claims, groups):
    assert rig.verify(issuer.token(**claims), groups=path).groups == groups


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"_claim_names": {"groups": "src1"}}, "too many"),
        ({"hasgroups": True}, "too many"),
        ({"groups": [{"name": "a"}]}, "not a list of names"),
        ({"email_verified": False}, "has not verified"),
        ({"email_verified": "false"}, "has not verified"),
        ({"email": None}, "no `email`"),
        ({"email": ["a@example.com"]}, "no `email`"),
        ({"email": "a\nb"}, "plain text"),
        ({"email": "a" * 257}, "over 256"),
    ],
)
def test_a_user_or_groups_that_cannot_be_trusted_are_refused(rig, issuer, claims, cause):
    with pytest.raises(BadToken, match=cause):
        rig.verify(issuer.token(**{"email": "ana@example.com", **claims}), user="email")


def test_an_id_token_must_be_of_this_sign_in(rig, issuer):
    token = issuer.token(nonce="n1")
    assert rig.verify(token, nonce="n1") == rig.verify(token)
    for other in issuer.token(), issuer.token(nonce="n2"), issuer.token(nonce="n1", azp="another-client"):
        with pytest.raises(BadToken, match="another sign-in"):
            rig.verify(other, nonce="n1")


def test_an_agents_token_is_not_the_consoles_even_if_it_names_both_audiences(rig, issuer):
    def at_console(token, **keys):
        return rig.run(rig.verifier.verify(rig.settings(**keys), token, audience="console"))

    both = [AUDIENCE, "console"]
    for token in issuer.token(aud=both, azp=AUDIENCE), issuer.token(aud=both):
        assert rig.verify(token) == at_console(token, audience="console")
        with pytest.raises(BadToken, match="an agent may hold it"):
            at_console(token)
    assert at_console(issuer.token(aud=both, azp="console")).name
    assert at_console(issuer.token(aud="console", azp="a-command-line")).name


def test_a_seen_token_is_not_decoded_again_but_follows_the_rules_and_the_clock(rig, issuer, monkeypatch):
    token = issuer.token(email="ana@example.com", email_verified=False)
    assert rig.verify(token) is rig.verify(token)
    with pytest.raises(BadToken, match="audience"):
        rig.verify(token, audience="other")
    with pytest.raises(BadToken, match="has not verified"):
        rig.verify(token, user="email")
    monkeypatch.setattr(oidc, "LEEWAY_SECONDS", -7200)
    with pytest.raises(BadToken, match="expired"):
        rig.verify(token)


def test_a_new_key_is_fetched_at_once_and_once_for_all_who_wait(rig, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "FETCH_GAP_SECONDS", 3600)
    rig.verify(issuer.token())
    issuer.add_key("second")
    assert rig.outcomes([issuer.token(f"u{n}", kid="second") for n in range(30)]) == {oidc.VerifiedUser}
    assert issuer.fetches == 2


def test_made_up_keys_cause_one_fetch_in_each_gap_and_nobody_waits(rig, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "FETCH_GAP_SECONDS", 3600)
    good = issuer.token()
    rig.verify(good)
    for n in range(10):
        assert rig.outcomes([signed_by_a_stranger(issuer, kid) for kid in (f"k{n}", None)]) == {BadToken}
    assert (rig.verify(good).name, issuer.fetches) == ("ana", 2)
    issuer.add_key("second")
    monkeypatch.setattr(oidc, "FETCH_GAP_SECONDS", 0)
    assert rig.verify(issuer.token(kid="second")).name == "ana"


def test_refused_tokens_do_not_lengthen_the_gap(rig, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "FETCH_GAP_SECONDS", 0.1)
    forged = signed_by_a_stranger(issuer, "unknown")
    eventually(lambda: rig.outcomes([forged]) == {BadToken} and issuer.fetches > 1)


def test_a_withdrawn_key_stops_working_even_for_a_seen_token(rig, issuer, monkeypatch):
    token = issuer.token()
    rig.verify(token)
    issuer.add_key("first")
    assert rig.verify(token).name == "ana"
    monkeypatch.setattr(oidc, "REFRESH_SECONDS", 0)
    with pytest.raises(BadToken, match="signature"):
        rig.verify(token)


def test_while_the_provider_is_down_held_keys_work_and_nothing_else(rig, issuer, monkeypatch, caplog):
    rig.verify(issuer.token())
    issuer.is_down = True
    issuer.add_key("second")
    with monkeypatch.context() as stale:
        stale.setattr(oidc, "REFRESH_SECONDS", 0)
        assert rig.verify(issuer.token("bo")).name == "bo"
    with monkeypatch.context() as soon:
        soon.setattr(oidc, "FETCH_GAP_SECONDS", 3600)
        assert rig.outcomes([issuer.token(kid="second")] * 5) == {ProviderDown}
    assert rig.outcomes([signed_by_a_stranger(issuer, "first"), issuer.token(exp=1)]) == {BadToken}
    assert issuer.fetches == 2 and caplog.text.count("answered 503") == 1
    issuer.is_down = False
    assert rig.verify(issuer.token(kid="second")).name == "ana"


@pytest.mark.parametrize(
    ("document", "keys", "cause"),
    [
        ({"issuer": "https://other.example"}, None, "calls itself 'https://other.example'"),
        ({"jwks_uri": "ftp://127.0.0.1/keys"}, None, "not an https URL"),
        ({"jwks_uri": None}, None, "not an https URL"),
        ({}, b"<html>", "did not send a JSON object"),
        ({}, b'{"keys": 3}', "Expected `array`"),
        ({}, b" " * (oidc.MAX_DOCUMENT_BYTES + 1), "sent more than"),
    ],
    ids=range(6),
)
def test_a_provider_that_answers_wrongly_admits_nobody(rig, issuer, caplog, document, keys, cause):
    issuer.document, issuer.answers = document, {"/keys": keys} if keys else {}
    with pytest.raises(ProviderDown):
        rig.verify(issuer.token())
    assert cause in caplog.text


def test_keys_that_cannot_sign_are_passed_over(rig, issuer):
    good = jwt.get_algorithm_by_name("ES256").to_jwk(issuer.keys["first"][1].public_key(), as_dict=True)
    unfit = [{}, {"kty": "oct", "k": "AA"}, {"kty": "EC"}, good | {"use": "enc"}, good | {"alg": "ES384"}]
    token = jwt.encode(issuer.claims(), issuer.keys["first"][1], "ES256")
    issuer.answers["/keys"] = json.dumps({"keys": unfit}).encode()
    with pytest.raises(BadToken, match="signature"):
        rig.verify(token)
    issuer.answers["/keys"] = b"\xef\xbb\xbf" + json.dumps({"keys": [*unfit, good]}).encode()
    assert rig.verify(token).name == "ana"
