"""The store's files are taken away while the proxy has them open."""

import shutil

import pytest

from support.approvals import in_background
from support.chat import tool
from support.provider import Gate, call, reply
from support.proxy import PATIENCE_SECONDS, eventually


def delete_all(store):
    shutil.rmtree(store.parent)


def replace_with_a_copy(store):
    shutil.copy(store, store.with_name("copy")).replace(store)


def delete_the_log(store):
    store.with_name(f"{store.name}-wal").unlink()


@pytest.mark.parametrize("harm", [delete_all, replace_with_a_copy, delete_the_log])
def test_nothing_is_released_and_the_proxy_is_not_ready_until_it_restarts(start_proxy, provider, harm):
    proxy, gate = start_proxy("tools: {}"), Gate()
    provider.script(reply(call("search")), reply(call("search"), gate=gate), reply(call("search")))
    assert "search" in proxy.post(tools=[tool("search")]).text
    under_way = in_background(lambda: proxy.post(tools=[tool("search")]))
    eventually(lambda: len(provider.requests) == 2)
    harm(proxy.store)
    gate.set()
    for response in under_way.result(PATIENCE_SECONDS), proxy.post(tools=[tool("search")]):
        assert response.status_code == 503
        assert response.json()["error"]["code"] == "store_down"
    assert proxy.http.get(f"{proxy.admin}/readyz").status_code == 503
    eventually(lambda: "was deleted or replaced" in proxy.log)

    proxy.stop()
    proxy.start()
    assert "search" in proxy.post(tools=[tool("search")]).text
    assert proxy.cli("audit", "verify").exit_code == 0
