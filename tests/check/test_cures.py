"""Faults with other triggers, levels and tools, each beside the change that cures it."""

import pytest

from onelane.check.engine import check
from tests.check.helpers import (
    BOTH,
    CLOSED,
    MAIN,
    PER_REF,
    SHIP,
    TAGS,
    TEST,
    assert_sound,
    call,
    cancelling,
    faults,
    job,
    repository,
    workflow,
)

NUMBER = "${{ github.event.pull_request.number }}"
MERGES = "{pull_request_target: {types: [closed]}}"
RELEASES = "{release: {types: [published]}}"
AFTER_CI = "{workflow_run: {workflows: [CI], types: [completed], branches: [main]}}"
PASSED = "github.event.workflow_run.conclusion == 'success'"
NO_CANCEL = ("cancel-in-progress: true", "cancel-in-progress: false")
LONG_QUEUE = ("group: one", "group: one\n  queue: max")
ONE_GROUP = ("jobs:", "concurrency: one\njobs:")
PER_RUN = ("group: one", "group: one-${{ github.run_id }}")
IMAGE = "{uses: docker/build-push-action@v6, with: {push: true, tags: 'app:${{ github.ref_name }}'}}"


def stopped(*steps, name="go", **keys):
    text = workflow(MAIN, job(name, *steps, **keys), group=PER_REF, cancel="true")
    return "interrupts-deploy", NO_CANCEL, {"cd": text}


def racing(*steps, name="go", **keys):
    return "unguarded-target", ONE_GROUP, {"cd": workflow(MAIN, job(name, "npm run build", *steps, **keys))}


# The rule, the text to replace and its replacement, and the files.
FAULTS = {
    "queue entries have no number": (
        "cancels-other-change",
        (NUMBER, "${{ github.ref }}"),
        {"ci": workflow("[pull_request, merge_group]", TEST, group=f"ci-{NUMBER}", cancel="true")},
    ),
    "milestones keyed on the base branch": (
        "cancels-other-change",
        ("base.ref", "number"),
        {
            "mark": workflow(
                MERGES, job("mark", f"gh pr edit {NUMBER}"), group="m-${{ github.event.pull_request.base.ref }}"
            )
        },
    ),
    "one test machine for all pull requests": (
        "drops-pending",
        ("{group: box}", "{group: box, queue: max}"),
        {"ci": workflow("pull_request", job("smoke", "make smoke", concurrency="{group: box}"))},
    ),
    "previews on one branch of pages": (
        "drops-pending",
        LONG_QUEUE,
        {
            "docs": workflow(
                BOTH,
                job(
                    "docs",
                    "{uses: JamesIves/github-pages-deploy-action@v4, with: {target-folder: '${{ github.ref_name }}'}}",
                ),
                group="one",
            )
        },
    ),
    "a forced push to a host, with the run's id for a name": (
        "unguarded-target",
        ("github.head_ref || github.run_id", "github.ref"),
        {
            "site": workflow(
                MAIN,
                job("build", "npm run build", "git push heroku HEAD:main --force"),
                group="s-${{ github.head_ref || github.run_id }}",
            )
        },
    ),
    "two builds race to a host": racing("FirebaseExtended/action-hosting-deploy@v0"),
    "two builds race to a worker": racing("npx wrangler deploy"),
    "two builds race over rsync": racing("rsync -az --delete dist/ web@example.com:/srv/www"),
    "two builds race to a bucket": racing("gsutil -m rsync -r dist gs://site"),
    "two builds race to a branch": racing("git push --force origin HEAD:gh-pages"),
    "two stacks at once": racing("{uses: pulumi/actions@v6, with: {command: up}}"),
    "a tag is pushed and nothing published": stopped("npx semantic-release"),
    "a release of several packages": stopped("npx multi-semantic-release"),
    "a release of a workspace": stopped("npx nx release --yes"),
    "a stack's update": stopped("{uses: pulumi/actions@v6, with: {command: up}}"),
    "all modules' apply": stopped("terragrunt run-all apply"),
    "a migration by a task": stopped("npm run db:migrate", environment="production"),
    "a migration by its own tool": stopped("migrate -path db -database $URL up"),
    "a restart over ssh": stopped(
        "{uses: appleboy/ssh-action@v1, with: {script: docker compose up -d}}", name="deploy"
    ),
    "a release to a central repository": stopped(
        "./gradlew publishToSonatype closeAndReleaseSonatypeStagingRepository"
    ),
    "a job's own cancelling group": (
        "interrupts-deploy",
        NO_CANCEL,
        {"cd": workflow(MAIN, job("go", "cdk deploy --all", concurrency=cancelling("stack")))},
    ),
    "a bot's comment cancels the review": (
        "cancelled-by-noop",
        ("review-", "review-${{ github.event.comment.id }}-"),
        {
            "review": workflow(
                "[pull_request, issue_comment]",
                job(
                    "review",
                    "./review.sh",
                    if_="github.event_name == 'pull_request' || contains(github.event.comment.body, '@bot')",
                ),
                group="review-${{ github.event.pull_request.number || github.event.issue.number }}",
                cancel="true",
            )
        },
    ),
    "a comment cancels a command": (
        "cancelled-by-noop",
        PER_RUN,
        {
            "bot": workflow(
                "issue_comment",
                job(
                    "bot",
                    "make e2e",
                    if_="github.event.issue.pull_request && startsWith(github.event.comment.body, '/e2e')",
                ),
                group="one-${{ github.event.issue.number }}",
                cancel="true",
            )
        },
    ),
    "an edit cancels the tests": (
        "cancelled-by-noop",
        (", edited", ""),
        {
            "ci": workflow(
                "{pull_request: {types: [opened, synchronize, edited]}}",
                job("test", "pytest", if_="github.event.action != 'edited' || github.event.changes.base"),
                group=PER_REF,
                cancel="true",
            )
        },
    ),
    "a review cancels the tests": (
        "cancelled-by-noop",
        (NUMBER, NUMBER + "-${{ github.event.review.state }}"),
        {
            "ci": workflow(
                "[pull_request, pull_request_review]",
                job("test", "pytest", if_="github.event.review.state != 'commented'"),
                group=f"ci-{NUMBER}",
                cancel="true",
            )
        },
    ),
    "a failed run replaces a waiting deploy": (
        "cancelled-by-noop",
        LONG_QUEUE,
        {
            "ci": workflow(MAIN, TEST, name="CI"),
            "cd": workflow(AFTER_CI, job("ship", "./deploy.sh", if_=PASSED), group="one"),
        },
    ),
    "a caller and its callee share the run's id": (
        "deadlock",
        ("group: ${{ github.workflow_ref }}-${{ github.run_id }} #", "group: lib-${{ github.run_id }} #"),
        {
            "out": workflow(TAGS, call("test", "lib"), group="${{ github.workflow_ref }}-${{ github.run_id }}"),
            "lib": workflow("workflow_call", TEST, group="${{ github.workflow_ref }}-${{ github.run_id }} # inner"),
        },
    ),
    "two callers of one job's group": (
        "cancels-other-workflow",
        ("lib-", "${{ github.workflow }}-"),
        {
            **{
                name: workflow("pull_request", call("test", "lib", with_=f"{{part: {name}}}"))
                for name in ("api", "web")
            },
            "lib": workflow(
                "{workflow_call: {inputs: {part: {type: string}}}}",
                job("test", "pytest ${{ inputs.part }}", concurrency=cancelling("lib-${{ github.ref }}")),
            ),
        },
    ),
    "a release's image is replaced by the next": (
        "drops-pending",
        LONG_QUEUE,
        {"image": workflow(RELEASES, job("image", IMAGE), group="one")},
    ),
    "a push cancels a tag's image": (
        "cancels-other-change",
        ("group: one", "group: one-${{ github.ref }}"),
        {
            "image": workflow(
                "{push: {branches: [main], tags: ['v*']}}", job("image", IMAGE), group="one", cancel="true"
            )
        },
    ),
    "one branch's deploy replaces another's": (
        "cancels-other-change",
        ("group: one", "group: one-${{ github.ref }}"),
        {
            "cd": workflow(
                "{push: {branches: [main, staging]}}",
                job("ship", "./deploy.sh", environment="${{ github.ref_name }}"),
                group="one",
            )
        },
    ),
    "a merge's clean-up cancels the run on main": (
        "cancels-other-workflow",
        ("${{ github.ref }}", "${{ github.workflow }}-${{ github.event.number || github.ref }}"),
        {
            "ci": workflow(MAIN, TEST, group="${{ github.ref }}", cancel="true"),
            "close": workflow(CLOSED, job("tidy", f"./tidy.sh {NUMBER}"), group="${{ github.ref }}", cancel="true"),
        },
    ),
    "two schedules with different jobs": (
        "cancels-other-change",
        ("group: one", "group: one-${{ github.event.schedule }}"),
        {
            "night": workflow(
                "{schedule: [{cron: '0 3 * * *'}, {cron: '0 3 * * 1'}]}",
                job("daily", "make daily", if_="github.event.schedule == '0 3 * * *'"),
                job("weekly", "make weekly", if_="github.event.schedule == '0 3 * * 1'"),
                group="one",
                cancel="true",
            )
        },
    ),
    "dispatches for different services": (
        "cancels-other-change",
        ("group: ${{ github.workflow }}", "group: ${{ github.event.client_payload.service }}"),
        {
            "bump": workflow(
                "repository_dispatch",
                job("bump", "./bump.sh ${{ github.event.client_payload.service }}"),
                group="${{ github.workflow }}",
                cancel="true",
            )
        },
    ),
    "a deploy of the affected projects": (
        "drops-pending",
        LONG_QUEUE,
        {"cd": workflow(MAIN, job("ship", "npx nx affected -t deploy --base=HEAD~1"), group="one")},
    ),
    "a push cancels the upload of the changed sites": (
        "interrupts-deploy",
        ("cancel-in-progress: true", "queue: max"),
        {"cd": workflow(MAIN, job("out", "dorny/paths-filter@v3", "netlify deploy"), group="one", cancel="true")},
    ),
    "a release of the changed packages": (
        "drops-pending",
        LONG_QUEUE,
        {"cd": workflow(MAIN, job("out", "tj-actions/changed-files@v46", "npm publish"), group="one")},
    ),
    "a scheduled apply beside a pushed one": (
        "unguarded-target",
        ("group: drift", "group: one"),
        {
            "cd": workflow(MAIN, job("apply", "tofu apply"), group="one"),
            "drift": workflow("{schedule: [{cron: '0 3 * * *'}]}", job("apply", "tofu apply"), group="drift"),
        },
    ),
    "a slow image is deployed last, by a calling job": (
        "out-of-order",
        ("name: CD", "name: CD\nconcurrency: runs"),
        {
            "cd": workflow(
                MAIN, job("image", IMAGE), call("ship", "lib", needs="image", concurrency="live"), name="CD"
            ),
            "lib": workflow("workflow_call", SHIP),
        },
    ),
    "the commit in a deploy's name": (
        "unguarded-target",
        ("github.sha", "github.ref"),
        {"cd": workflow(MAIN, job("ship", "helm upgrade app ."), group="cd-${{ github.sha }}")},
    ),
    "a field that a push does not have": (
        "cancels-other-change",
        ("github.event.push.ref", "github.ref"),
        {"out": workflow(TAGS, job("out", "uv publish"), group="out-${{ github.event.push.ref }}", cancel="true")},
    ),
}


@pytest.mark.parametrize(("rule", "cure", "files"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_found_and_its_cure_is_clean(rule, cure, files):
    project = repository(**files)
    [finding] = [each for each in check(project) if each.rule == rule]
    assert_sound(project, finding)
    assert faults(repository(**{name: text.replace(*cure) for name, text in files.items()})) == []
