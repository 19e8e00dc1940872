"""A rollback and a deploy of one environment belong in one group, though their commands differ."""

import pytest

from onelane.check.engine import check
from tests.check.helpers import ENVIRONMENTS, MAIN, assert_found, faults, job, repository, workflow


def deploy(command="./deploy.sh", group="production", environment="production"):
    return workflow(MAIN, job("go", command, environment=environment), group=group)


def by_hand(command="./rollback.sh", group=None, environment="production", on="workflow_dispatch"):
    return workflow(on, job("go", command, environment=environment), group=group)


@pytest.mark.parametrize("group", ["prod", None])
@pytest.mark.parametrize(
    ("forward", "file", "back"),
    [
        ("./deploy.sh", "ops", "./rollback.sh"),
        ("kubectl apply -f k8s", "ops", "kubectl rollout undo deploy/app"),
        ("helm upgrade app .", "ops", "helm rollback app"),
        ("kubectl apply -f k8s", "rollback", "kubectl set image deploy/app app=old"),
    ],
)
def test_a_rollback_outside_the_deploys_group(forward, file, back, group):
    finding = assert_found(repository(cd=deploy(forward), **{file: by_hand(back, group)}), "unguarded-target")
    assert finding.message.endswith("a manual run can change the environment 'production' at the same time")


def test_one_fix_gives_both_a_group_where_neither_has_one():
    assert_found(repository(cd=deploy(group=None), rollback=by_hand()), "unguarded-target")


def test_a_rollback_in_the_group_or_of_another_environment_is_no_fault():
    for rollback in (by_hand(group="Production"), by_hand(group="staging", environment="staging")):
        project = repository(cd=deploy(), rollback=rollback)
        assert "unguarded-target" not in dict(faults(project, notes=True))


def test_services_that_share_an_environment_give_a_note_at_most():
    services = {name: deploy(f"./deploy.sh {name}", name) for name in ("api", "web")}
    assert "unguarded-target" not in dict(faults(repository(**services, rollback=by_hand(group="api")), notes=True))
    assert_found(repository(**services, rollback=by_hand(group="undo")), "unguarded-target", "note")
    seldom = repository(cd=deploy(), db=by_hand("terraform apply"), rollback=by_hand(group="undo"))
    assert faults(seldom) == []
    tools = repository(cd=deploy("terraform apply"), rollback=by_hand("helm rollback app", "undo"))
    assert_found(tools, "unguarded-target", "note")


def test_no_one_group_is_offered_for_a_rollback_of_several_environments():
    rollback = by_hand(group="undo", environment="${{ inputs.target }}", on=ENVIRONMENTS)
    findings = check(repository(cd=deploy(), rollback=rollback))
    assert [each.fix.edits for each in findings if each.rule == "unguarded-target"] == [[]]
