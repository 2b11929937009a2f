"""boto3 with no hooks at all: its own connection, its own signature, and a model that is an ARN."""

from contextlib import closing
from urllib.parse import unquote

import boto3

from support.apps import joined
from support.conformance import OVERPAY, PAY
from support.provider import reply

ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"


def test_a_signing_client_gets_the_call_that_follows_a_refusal(serve, provider, stream, unique):
    proxy = serve(("test-model:", '"arn:*":'))
    provider.script(reply(OVERPAY, text="Paying."), reply(PAY))
    request = {
        "modelId": ARN,
        "messages": [{"role": "user", "content": [{"text": unique}]}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "pay", "inputSchema": {"json": {"type": "object"}}}}]},
    }
    session = boto3.Session("client-id", "client-secret", region_name="us-east-1")
    with closing(session.client("bedrock-runtime", endpoint_url=proxy.root)) as client:
        answer = joined(client.converse_stream(**request)) if stream else client.converse(**request)
    content = answer["output"]["message"]["content"]
    assert [each["toolUse"]["input"] for each in content if "toolUse" in each] == [PAY.object]
    assert len(provider.requests) == 2
    for sent in provider.requests:
        assert unquote(sent.path.split("/")[2]) == ARN
        assert "Credential=proxy-id/" in sent.headers["authorization"]
