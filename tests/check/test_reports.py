"""Faults that people have reported in public, each rebuilt from its description."""

from tests.check.helpers import MAIN, PER_REF, assert_found, job, repository, workflow

SUCCEEDED = "github.event.workflow_run.conclusion == 'success'"
CI = workflow(MAIN, job("test", "pytest"), name="CI", group="ci", queue="max")
AFTER_CI = "{workflow_run: {workflows: [CI], types: [completed]}}"


def test_a_merge_cancels_the_manual_run_that_has_a_job_of_its_own():
    """frostyard/snosi#617"""
    jobs = job("unit", "make test"), job("live", "make live", if_="github.event_name == 'workflow_dispatch'")
    on = "{push: {branches: [main]}, workflow_dispatch: }"
    assert_found(repository(ci=workflow(on, *jobs, group=PER_REF, cancel="true")), "cancels-other-change")


def test_a_failed_upstream_run_evicts_the_waiting_deploy():
    """JiRaska/open-bank-oss#7023"""
    deploy = workflow(AFTER_CI, job("deploy", "kubectl apply -k admin", if_=SUCCEEDED), group="admin")
    assert_found(repository(ci=CI, deploy=deploy), "cancelled-by-noop")


def test_a_failed_release_cancels_the_site_deploy():
    """btravstack/unthrown#160"""
    jobs = job("build", "npm run docs", if_=SUCCEEDED), job("deploy", "actions/deploy-pages@v4", needs="build")
    assert_found(repository(ci=CI, docs=workflow(AFTER_CI, *jobs, group="pages", cancel="true")), "cancelled-by-noop")


def test_a_push_replaces_the_waiting_docs_of_a_release():
    """seqeralabs/nf-metro#1920"""
    on = "{push: {branches: [main]}, release: {types: [published]}}"
    docs = workflow(on, job("docs", 'mike deploy --push "$GITHUB_REF_NAME"'), group="site", cancel="false")
    assert_found(repository(docs=docs), "drops-pending")


def test_any_comment_cancels_the_review_that_a_command_asked_for():
    """mlflow/mlflow#23463"""
    review = job("review", "./review.sh", if_="startsWith(github.event.comment.body, '/review')")
    text = workflow("issue_comment", review, group="review-${{ github.event.issue.number }}", cancel="true")
    assert_found(repository(review=text), "cancelled-by-noop")


def test_a_comment_cancels_the_review_that_a_push_started():
    """Wave-RF/WaveHouse#111"""
    wanted = "github.event_name == 'pull_request' || contains(github.event.comment.body, '@bot')"
    group = "review-${{ github.event.pull_request.number || github.event.issue.number }}"
    jobs = job("review", "./review.sh", if_=wanted), job("label", "./label.sh", needs="review")
    text = workflow("[pull_request, issue_comment]", *jobs, group=group, cancel="true")
    assert_found(repository(review=text), "cancelled-by-noop")


def test_editing_the_description_cancels_the_tests():
    """cyberlife-coder/VelesDB#2126"""
    retargeted = "github.event.action != 'edited' || github.event.changes.base"
    jobs = job("test", "cargo test", if_=retargeted), job("lint", "cargo clippy", if_=retargeted)
    text = workflow("{pull_request: {types: [opened, synchronize, edited]}}", *jobs, group=PER_REF, cancel="true")
    assert_found(repository(ci=text), "cancelled-by-noop")


def test_two_merges_update_one_service_at_once():
    """argos-ci/argos#2390"""
    jobs = (
        job("image", "docker build ."),
        job("ship", "aws-actions/amazon-ecs-deploy-task-definition@v2", needs="image"),
    )
    assert_found(repository(release=workflow(MAIN, *jobs)), "unguarded-target")


def test_two_merges_race_to_one_hosting_site():
    """m-lab/mlab-speedtest#93"""
    site = workflow(MAIN, job("site", "npm run build", "FirebaseExtended/action-hosting-deploy@v0"))
    assert_found(repository(merge=site), "unguarded-target")


def test_a_merge_stops_a_rollout_between_two_services():
    """cardstack/boxel#5932"""
    web = job("web", "aws ecs update-service --service web", environment="staging")
    worker = job("worker", "aws ecs update-service --service worker", environment="staging", needs="web")
    assert_found(repository(deploy=workflow(MAIN, web, worker, group="staging", cancel="true")), "interrupts-deploy")


def test_one_name_for_all_pull_requests():
    """orca-so/whirlpools#243"""
    text = workflow("pull_request", job("test", "yarn test"), group="checks", cancel="true")
    assert_found(repository(checks=text), "cancels-other-change")


def test_three_workflows_with_one_waiting_place():
    """nebari-dev/nebari#1060"""
    files = {name: workflow("push", job(name, f"make {name}"), group="${{ github.ref }}") for name in ("a", "b", "c")}
    assert_found(repository(**files), "cancels-other-workflow")


def test_previews_of_different_pull_requests_replace_each_other():
    """eclipse-score/score#355"""
    step = "{uses: JamesIves/github-pages-deploy-action@v4, with: {target-folder: 'pr-${{ github.event.number }}'}}"
    text = workflow("pull_request", job("preview", step, concurrency="{group: gh-pages, cancel-in-progress: false}"))
    assert_found(repository(docs=text), "drops-pending")


def test_a_group_for_each_author_drops_their_other_pull_requests():
    """actions/runner#2227"""
    text = workflow("pull_request", job("test", "make test"), group="ci-${{ github.actor }}")
    assert_found(repository(ci=text), "drops-pending")


def test_a_merged_pull_request_joins_the_group_of_its_base():
    """apache/incubator-kie#7084"""
    on = "{push: {branches: [main]}, pull_request: {types: [opened, synchronize, closed]}}"
    build = job("build", "mvn verify", if_="github.event.action != 'closed'")
    assert_found(repository(ci=workflow(on, build, group=PER_REF, cancel="true")), "cancelled-by-noop")
