"""The network to the database drops everything, and closes nothing."""

import os
import subprocess
import time

import pytest

from support.audit_records import append, sql, verdict
from support.collector import Collector
from support.network import Network
from support.proxy import PATIENCE_SECONDS, TOOLREIN, eventually
from toolrein.store import open_store

RULES = "tools: {}"


@pytest.fixture
def network(postgres):
    with Network(postgres.port) as network:
        yield network


def test_a_command_gives_up_and_says_why(database, postgres, network):
    with open_store(database) as store:
        append(store, *map(verdict, range(1100)))
    with subprocess.Popen(
        [TOOLREIN, "audit", "export", "--store", postgres.url_at(network.port)],
        env=os.environ | {"TOOLREIN_STORE_TIMEOUT": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as command:
        assert command.stdout.readline()  # its first page is more than the pipe holds
        network.is_silent = True
        _, said = command.communicate(timeout=PATIENCE_SECONDS)
    assert (command.returncode, said) == (1, "Error: The store gave no answer for 1 seconds.\n")


def test_export_goes_on_once_the_network_is_back(database, postgres, network, start_nodes):
    with Collector() as collector, open_store(database) as store:
        settings = {
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"{collector.url}/v1/logs",
            "TOOLREIN_STORE_TIMEOUT": "1",
        }
        start_nodes(postgres.url_at(network.port), 1, **settings)
        append(store, verdict(1))
        eventually(lambda: collector.logs)
        time.sleep(0.2)  # for the cursor to be saved
        network.is_silent = True
        append(store, verdict(2))
        time.sleep(1)  # in which export asks twice
        assert len(collector.logs) == 1
        network.is_silent = False
        eventually(lambda: '"ref":"2"' in collector.logs[-1]["body"])


def test_a_silent_host_that_is_first_in_the_url_is_passed_over(database, postgres, network):
    network.is_silent = True
    with open_store(f"{postgres.url_at(network.port, postgres.port)}?connect_timeout=2") as store:
        append(store, verdict(1))
    assert sql(database, "SELECT ref FROM audit") == [("1",)]
