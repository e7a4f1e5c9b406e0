import json
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest

from pimae.console.server import open_session, serving

DEVICES = """
class Device:
    def _note(self, text):
        with open({log!r}, "a") as log:
            print(text, file=log)

    def open(self):
        return "noting"

    def move_to(self, x, y):
        if __import__("os").path.exists({log!r} + ".jammed"):
            raise OSError("jammed")
        self._note(f"move {{x:.2f}} {{y:.2f}}")

    def set_light(self, on):
        self._note(f"light {{on}}")

    def set_dwell(self, dwell_s):
        self.dwell_s = dwell_s
        return dwell_s

    def count(self):
        __import__("time").sleep(self.dwell_s)
        return 5

    def close(self):
        self._note("closed")
"""


class Client:
    """Talks to the console that the test has started, as its page does."""

    def __init__(self, url, session=None):
        self.url, self.session = url, session
        self.host, self.token = urlsplit(url).netloc, url.partition("token=")[2]

    def send(self, path, body=None, headers=None):
        with closing(HTTPConnection(self.host, timeout=120)) as link:
            link.request("GET" if body is None else "POST", path, body, headers or {})
            response = link.getresponse()
            return response.status, b"" if response.status == 101 else response.read()

    def fetch(self, name, status=200, /, **query):
        got, body = self.send(f"/{self.token}/api/{name}?{urlencode(query)}")
        assert got == status, body
        return body

    def get(self, name, status=200, /, **query):
        return json.loads(self.fetch(name, status, **query))

    def post(self, name, status=200, /, **values):
        got, body = self.send(f"/{self.token}/api/{name}", json.dumps(values))
        assert got == status, body
        return json.loads(body)

    @staticmethod
    def unpack(body):
        end = 4 + int.from_bytes(body[:4], "little")
        return json.loads(body[4:end]), np.frombuffer(body[end:], "<f4")

    def layers(self, shape, **query):
        header, values = self.unpack(self.fetch("layers", **query))
        return dict(zip(header["spans"], values.reshape(-1, *shape), strict=True))

    @staticmethod
    def until(condition):
        deadline_s = time.monotonic() + 120
        while not (met := condition()):
            assert time.monotonic() < deadline_s
            time.sleep(0.02)
        return met

    def activity(self):
        return self.session.state()["activity"] or {}

    def settled(self):
        self.until(lambda: not (self.activity() or self.session.state()["reconstructing"]))
        return self.session.state()


@pytest.fixture(scope="session")
def connect():
    return Client


@pytest.fixture
def console():
    session = open_session(None, None, False)
    with serving(session) as url:
        yield Client(url, session)


@pytest.fixture
def noting_rig(tmp_path):
    """Writes rig.toml. Returns a function that gives what its devices were told."""
    (log := tmp_path / "devices.log").touch()
    (tmp_path / "noting.py").write_text(DEVICES.format(log=str(log)))
    driver = f"driver = {json.dumps(f'{tmp_path.as_posix()}/noting.py:Device')}\n"
    Path("rig.toml").write_text(
        f"[scanner]\n{driver}limit = 0.5\nsettle_ms = 0\n[detector]\n{driver}[shutter]\n{driver}"
    )
    return lambda: log.read_text().splitlines()


@pytest.fixture
def rig_console(noting_rig):
    session = open_session(None, Path("rig.toml"), False)
    with serving(session) as url:
        yield Client(url, session)
