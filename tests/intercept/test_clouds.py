"""The clouds' clients keep their own endpoints, and reach them through the door."""

import ssl
from types import SimpleNamespace

import pytest

from clouds import sdks
from clouds.mocks import AWS, AZURE_KEY, Cloud
from support.door import Door, Site
from support.provider import call, reply

RULES = """
upstreams:
  azure: {provider: azure, url: $PROVIDER, api_key_env: AZURE_KEY}
  bedrock: {provider: bedrock, url: $PROVIDER, region: us-east-1}
  vertex: {provider: vertex, url: $PROVIDER}
tools:
  drop_database: {deny: true}
"""


class CloudSite(Site, Cloud):
    pass


@pytest.fixture(scope="module")
def cloud(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(context)
    with CloudSite(context) as cloud:
        yield cloud


@pytest.fixture(scope="module")
def door(tmp_path_factory, cloud, authority):
    env = AWS | {"AZURE_KEY": AZURE_KEY, "NO_GCE_CHECK": "true"}
    with Door(tmp_path_factory.mktemp("door"), cloud, RULES, authority, env=env) as door:
        yield door


@pytest.mark.parametrize("sdk", [sdks.Azure, sdks.ClaudeOnBedrock, sdks.ClaudeOnVertex])
def test_a_clouds_calls_are_judged_and_its_requests_signed_anew(door, cloud, sdk, stream):
    cloud.reset()
    cloud.script(reply(call("drop_database"), call("search", q="tea")))
    assert sdk(SimpleNamespace(root=cloud.root, http=door.through()), stream).ask() == ["search"]
    assert (cloud.last.tools, cloud.last.problem) == (["search", "send_email"], None)
