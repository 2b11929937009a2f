import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support.proxy import Proxy


@pytest.fixture
def start_nodes(request, database, provider, tmp_path_factory):
    """Starts proxies together, with the module's `RULES`. They have nothing in common but a store and a secret."""

    def make(store, env):
        folder = tmp_path_factory.mktemp("node")
        own = {"TOOLREIN_SECRET": os.environ["TOOLREIN_SECRET"], "XDG_STATE_HOME": str(folder)}
        node = Proxy(folder, provider, request.module.RULES, env=own | env)
        node.store = store
        return node

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        yield lambda store, count=2, **env: list(
            pool.map(stack.enter_context, [make(store, env) for _ in range(count)])
        )
