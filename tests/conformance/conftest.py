"""Each scenario is written once, and runs in every dialect, whole and streamed. Choose one with `-k gemini`."""

from contextlib import ExitStack
from functools import partial

import pytest

from support.apps import APPS
from support.conformance import AWS, RULES, AuditedProxy


@pytest.fixture(scope="session")
def serve(tmp_path_factory, shared_provider):
    """Gives the proxy that has the common rules with these replacements, and starts it if need be."""
    running = {}

    def serve(*replacements, env=None):
        rules = RULES
        for old, new in replacements:
            assert old in rules
            rules = rules.replace(old, new)
        if rules not in running:
            folder = tmp_path_factory.mktemp("proxy")
            env = AWS | (env or {})
            running[rules] = stack.enter_context(AuditedProxy(folder, shared_provider, rules, env=env))
        return running[rules]

    with ExitStack() as stack:
        yield serve


@pytest.fixture(scope="session")
def proxy(serve):
    return serve()


@pytest.fixture(scope="session")
def brisk_proxy(serve):
    """Never asks the model again: a refusal is a note, and a call approved late is simply handed over."""
    return serve(("max_risk: high", "max_risk: high, on_deny: message"), ("25s", "0.05s, resume: automatic"))


@pytest.fixture(params=APPS)
def dialect(request):
    return request.param


@pytest.fixture
def app_of(dialect, stream, provider, unique):
    """Each test has its own user, as the very same request would take a grant that another test left."""
    return partial(APPS[dialect], stream=stream, user=unique)


@pytest.fixture
def agent(app_of, proxy):
    return partial(app_of, proxy)


@pytest.fixture(scope="module")
def ways(request):
    """The dialects and modes chosen for this module, for a slow step that they all take together."""
    specs = [each.callspec.params for each in request.session.items if each.path == request.path]
    return list(dict.fromkeys((each["dialect"], each["stream"]) for each in specs if "stream" in each))
