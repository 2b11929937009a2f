"""Kubernetes gives every pod variables that are named after the Services of its namespace."""

import click
import pytest

from toolrein.cli import main


def ports(command):
    parsed = main.get_command(click.Context(main), command).make_context(command, []).params
    return parsed["port"], parsed["admin_port"]


@pytest.mark.parametrize(("command", "default"), [("serve", 8484), ("intercept", 8486), ("demo", 8484)])
@pytest.mark.parametrize("link", ["tcp://10.96.0.7:80", "udp://10.96.0.7:53", "tcp://[fd00::7]:80"])
def test_the_address_of_a_service_is_not_taken_for_a_port(command, default, link, monkeypatch):
    monkeypatch.setenv("TOOLREIN_PORT", link)
    monkeypatch.setenv("TOOLREIN_ADMIN_PORT", link)
    assert ports(command) == (default, 8485)


def test_a_port_is_still_read_and_a_wrong_one_refused(monkeypatch):
    monkeypatch.setenv("TOOLREIN_PORT", "9000")
    assert ports("serve") == (9000, 8485)
    monkeypatch.setenv("TOOLREIN_PORT", "http://localhost:9000")
    with pytest.raises(click.BadParameter, match="not a valid integer"):
        ports("serve")
