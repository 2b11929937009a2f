"""Steps for the mock provider on routes besides a turn, and the rules and clients that their tests share."""

from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from google import genai
from google.genai import types

from support import gemini, responses
from support.proxy import json_lines, sha256
from support.script import raw_json

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
MAIL = "mei.lin@example.com"
RULES = f"""
upstreams:
  gemini: {{url: $PROVIDER}}
agents:
  one: {{key_sha256: {sha256("client-key")}}}
  two: {{key_sha256: {sha256("other-key")}}}
defaults: {{max_risk: high, on_deny: reask, max_reasks: 1}}
tools:
  wipe: {{deny: true}}
  pay: {{args: {{amount: {{max: 100}}}}}}
  wire: {{risk: critical}}
  inbox: {{output: untrusted}}
  reset: {{after_untrusted: deny}}
redact: {{upstream: [secrets, pii]}}
limits:
  - {{per: session, usd: 1}}
prices:
  test-model: {{input: 10, output: 20}}
  test-embedding: {{input: 10, output: 0}}
"""
NAMES = "look", "pay", "wipe", "inbox", "reset"
TOOLS = [{"type": "function", "name": name, "parameters": {"type": "object"}} for name in NAMES]
DECLARATIONS = [{"function_declarations": [{"name": name, "description": "A tool."} for name in NAMES]}]


def google(proxy, **headers):
    options = types.HttpOptions(base_url=proxy.root, headers=headers, httpx_client=proxy.connect())
    return genai.Client(api_key="client-key", vertexai=False, http_options=options)


def requests_of(proxy, session):
    events = json_lines(proxy.cli("audit", "export", "--events", "--session", session).stdout)
    return [each for each in events if each["kind"] == "request"]


def compaction(keeps=lambda item: item.get("role") == "user"):
    """As OpenAI compacts: the items that it keeps get new ids, and one encrypted item stands for the rest."""

    def step(request):
        if problem := responses.problem(request.json):
            return responses.error(400, problem)
        kept = filter(keeps, responses.stored(request.json) + responses.items(request.json))
        output = [{**item, "id": f"msg_{uuid4().hex}"} for item in kept]
        output.append({"type": "compaction", "id": f"cmp_{uuid4().hex}", "encrypted_content": uuid4().hex})
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        return raw_json(
            {"id": f"resp_{uuid4().hex}", "object": "response.compaction", "output": output, "usage": usage}
        )

    return step


def _held(request):
    """The items of the response or conversation in the path."""
    return responses._histories[urlsplit(request.path).path.split("/")[3]]


def stored_response(request):
    items = _held(request)
    asked = max(at for at, each in enumerate(items) if each.get("role") == "user" or "output" in each)
    return raw_json({"id": request.path.split("/")[3], "object": "response", "output": items[asked + 1 :]})


def item_page(request):
    items = _held(request)
    for item in items:
        item.setdefault("id", f"item_{uuid4().hex}")
    query = dict(parse_qsl(urlsplit(request.path).query))
    items = items if query.get("order") == "asc" else items[::-1]
    start = [each["id"] for each in items].index(query["after"]) + 1 if "after" in query else 0
    end = start + int(query.get("limit", 20))
    data = items[start:end]
    last = data[-1]["id"] if data else None
    return raw_json({"object": "list", "data": data, "has_more": end < len(items), "last_id": last})


def added_items(request):
    if request.json.keys() != {"items"}:
        return responses.error(400, "only `items` may be given")
    items = [{"type": "message", **each, "id": f"item_{uuid4().hex}"} for each in request.json["items"]]
    _held(request).extend(items)
    return raw_json({"object": "list", "data": items, "has_more": False})


def new_cache(request):
    body = request.json
    if problem := gemini.problem({"contents": [{"role": "user", "parts": [{"text": "."}]}], **body}):
        return gemini.error(400, problem)
    cache = {"name": f"cachedContents/{uuid4().hex}", "model": body["model"]}
    return raw_json(cache | {"usageMetadata": {"totalTokenCount": 5000}})
