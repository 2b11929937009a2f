"""A large event reaches a slow client in one piece."""

import json
import socket
import time
from http.client import HTTPConnection
from pathlib import Path

from support.chat import chunk, frames
from support.provider import sse
from support.proxy import HELLO, first_on_path

TEXT = "0123456789ab" * 2**20


def test_no_keep_alive_lands_inside_an_event(start_proxy, provider):
    proxy = start_proxy("{}", env=first_on_path(Path(__file__).with_name("eager")))
    provider.always(sse(chunk(content=TEXT), chunk(finish="stop"), "[DONE]"))
    connection = HTTPConnection(proxy.root.removeprefix("http://"))
    connection.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    connection.request("POST", "/v1/chat/completions", json.dumps(HELLO | {"stream": True}))
    with connection.getresponse() as response:
        time.sleep(0.5)
        received = b""
        while piece := response.read(2**19):
            received += piece
            time.sleep(0.01)
    connection.close()
    is_whole = TEXT.encode() in received
    assert is_whole and frames(received.decode())
