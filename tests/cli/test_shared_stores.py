"""The operator's commands where the store is not a file."""

import os
import subprocess

import pytest

from tests.support import onelane
from tests.support.postgres import shared
from tests.support.server import Server
from tests.support.stores import finish, join


@pytest.fixture
def server():
    with Server(shared().fresh_database()) as server:
        finish(server.database, join(server.database, id="abcd11111111", request_id="r12"), "timed_out")
        join(server.database, id="abcd22222222", repo="acme/blog", group="publish", lease=3600)
        yield server


def test_a_watch_says_first_that_it_is_out_of_date(server):
    variables = os.environ | server.environment()
    with subprocess.Popen(["onelane", "status", "--watch"], stdout=subprocess.PIPE, text=True, env=variables) as watch:
        try:
            next(line for line in watch.stdout if "onelane resolve" in line)
            server.kill()
            assert next(line for line in watch.stdout if line[0].isalpha()).startswith("out of date: ")
        finally:
            watch.kill()


@pytest.mark.parametrize("is_direct", [True, False])
def test_each_command_sees_as_far_as_its_credential(server, monkeypatch, is_direct):
    reach = {"ONELANE_STORE": server.location} if is_direct else server.environment(repos=["acme/shop"])
    for name, value in (reach | {"ONELANE_REPO": "acme/shop"}).items():
        monkeypatch.setenv(name, value)
    shown = onelane("status").stdout
    assert ("onelane resolve abcd11111111" in shown, "1 busy or held group" in shown) == (True, is_direct)
    assert ("abcd22222222" in onelane("cancel", "publish").stderr) == is_direct
    assert "onelane resolve abcd11111111" in onelane("resolve", "r12", "failed").stderr
    assert onelane("resolve", "abcd1", "failed").returncode == 0
    assert onelane("completion", "bash", "--line=onelane hold ").stdout.split() == ["words", "deploy"]
    done = onelane("environment", "set", "Live", "--wait", "1m", "--expire", "0.5s", "-g", "deploy")
    assert (done.returncode, done.stderr) == (0, "")
