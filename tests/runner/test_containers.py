"""A job's containers are removed before its group is released. Scripts stand in for act and docker."""

import os

import pytest

from tests.support import onelane, until
from tests.support.shop import one_job

ACT = """#!/bin/sh
for argument; do case $argument in --workflows=*) sed -n 's/^name: //p' "${argument#*=}" > "$SCENE/name" ;; esac; done
echo '{"msg": "Using docker host '"'unix:///made-up'"', and daemon socket"}'
touch "$SCENE/container"
echo '{"msg": "  docker create image=node", "jobID": "main"}'
exec sleep 600
"""
DOCKER = """#!/bin/sh
cd "$SCENE"
echo "$DOCKER_HOST $*" >> asked
[ -e engine-is-up ] || exit 1
case "$*" in
  "ps --all --quiet --filter name=$(cat name)") [ ! -e container ] || echo c0ffee ;;
  "rm --force --volumes c0ffee") rm container ;;
esac
"""


@pytest.fixture
def run(shop, monkeypatch):
    (shop.scene / "bin").mkdir()
    for name, script in (("act", ACT), ("docker", DOCKER)):
        (shop.scene / "bin" / name).write_text(script)
        (shop.scene / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{shop.scene / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(shop.scene / "cache"))
    shop.workflow(one_job("- run: $WORK", "container: node\nconcurrency: g"))
    yield shop.start("a").says("docker create")
    (shop.scene / "engine-is-up").touch()


@pytest.mark.parametrize("end", ["cancelled", "killed"])
def test_the_group_stays_held_until_the_containers_are_gone(shop, run, runs, end):
    witness = runs.start("b", "--repo", "local/shop", group="g", script="[ ! -e container ]").waiting()
    if end == "killed":
        run.process.kill()
        until((shop.scene / "asked").exists)
    else:
        onelane("cancel", run.records()[0]["id"])
        assert "containers" in until(lambda: run.records()[0]["survivors"])
    assert not witness.has_started
    (shop.scene / "engine-is-up").touch()
    assert witness.status() == 0
    assert "unix:///made-up rm --force --volumes c0ffee" in (shop.scene / "asked").read_text()


def test_a_person_can_abandon_a_job_whose_containers_will_not_go(shop, run):
    ticket = run.records()[0]["id"]
    onelane("cancel", ticket)
    run.says(f"stays held until 'onelane abandon {ticket}'")
    assert onelane("abandon", ticket).returncode == 0
    assert run.status() == 114
