"""What a job's steps say of its work, apart from deploying."""

from __future__ import annotations

import re

from onelane.check import shell
from onelane.check.deploy_table import words_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.workflow.model import Job, Workflow

_TOOLS = frozenset((
    "make", "cmake", "ninja", "bazel", "gradle", "gradlew", "mvn", "mvnw", "sbt", "cargo", "go", "dotnet", "msbuild",
    "xcodebuild", "nix", "pytest", "tox", "nox", "rspec", "rake", "jest", "vitest", "playwright", "cypress",
    "phpunit", "npm", "pnpm", "yarn", "bun", "docker",
))  # fmt: skip
_MINOR = frozenset((
    "alert", "annotate", "check-all", "comment", "conclusion", "coverage", "finalize", "finish", "gate", "green",
    "notice", "notification", "notify", "outcome", "report", "required", "result", "results", "slack", "status",
    "success", "summarize", "summary",
))  # fmt: skip
_DISPOSABLE = frozenset((
    "prerelease", "preid", "snapshot", "snapshots", "nightly", "canary", "unstable", "experimental", "insiders",
    "rolling", "continuous", "dev", "edge", "preview", "image", "images", "docker", "container",
))  # fmt: skip
_SHIPPING = frozenset(("deploy", "apply", "release", "publish"))
_FRESHNESS = ("--is-ancestor", "ls-remote", "rev-parse origin/", "git/ref/heads", "git/refs/heads", "--generation")


def title(job: Job) -> str:
    return re.sub(r"\$\{\{.*?\}\}", "", f"{job.id} {job.node.raw.get('name', '')}")


def is_heavy(job: Job) -> bool:
    """Whether it builds or tests, and so takes minutes, and not the same number each time."""
    if job.uses:
        return _builds(f"{job.id} {job.uses.rpartition('/')[2]}")
    commands = (words for step in job.steps for words in shell.commands(step.script or ""))
    programs = (name for name in map(shell.program, commands) if "$" not in name)  # Such a word is half of a test.
    actions = (step.uses.partition("@")[0].rpartition("/")[2] for step in job.steps if step.uses)
    return any(program in _TOOLS or ("." in program and _builds(program)) for program in programs) or any(
        map(_builds, actions)
    )


def _builds(name: str) -> bool:
    return bool(words_of(name) & {"build", "builder", "compile", "test", "tests", "ci", "e2e"})


def is_errand(job: Job) -> bool:
    """Whether it does without the repository's files."""
    return not (job.uses or any("checkout" in (step.uses or "") for step in job.steps) or is_heavy(job))


def has_credentials(workflow: Workflow, job: Job) -> bool:
    """Whether it has any way to change something beyond its own runner."""
    text = str([job.node.raw, workflow.node.raw.get("env"), workflow.node.raw.get("permissions")])
    return any(mark in text.replace("secrets.GITHUB_TOKEN", "") for mark in ("secrets.", "id-token", "self-hosted"))


def logs_in(job: Job) -> bool:
    """Whether it runs commands on another host."""
    return bool(re.search(r"ssh-action@|ssh-deploy@|\bssh [^|]*@", str(job.node.raw.get("steps"))))


def starts_a_workflow(job: Job) -> bool:
    return bool(re.search(r"-dispatch@|gh workflow run|/dispatches", str(job.node.raw.get("steps"))))


def is_minor(job: Job) -> bool:
    """Whether it only tells of other jobs."""
    return bool(job.needs and words_of(title(job)) & _MINOR)


def is_clean_up(name: str) -> bool:
    words = words_of(name)
    return bool(
        words & {"cleanup", "clean", "teardown", "destroy", "delete", "remove", "stop", "undeploy", "unlock", "down"}
    )


def names_a_change(name: str) -> bool:
    """Whether an input of this name says which pull request or issue a run is for."""
    return bool(words_of(name) & {"pr", "pull", "issue", "number"})


def is_named_for_shipping(job: Job) -> bool:
    return bool(words_of(title(job)) & _SHIPPING)


def is_disposable(name: str) -> bool:
    """Whether it publishes builds that the next one makes obsolete."""
    return bool(words_of(name) & _DISPOSABLE)


def makes_a_version(job: Job) -> bool:
    """Whether it builds something for its tag, as against moving one pointer to the newest."""
    reads_tag = re.search(
        r"(?i)github[._]ref|tag_name|inputs\.[\w-]*(?:tag|ref)|inputs\.version|metadata-action|git describe",
        str(job.node.raw),
    )
    return bool(job.uses or reads_tag) and is_heavy(job)


def is_production(environment: str) -> bool:
    return bool(words_of(environment) & {"prod", "production", "prd", "live"})


def is_scratch(environment: str) -> bool:
    """Whether it is for developers alone."""
    return bool(words_of(environment) & {"dev", "development", "test"})


def is_rollback(name: str) -> bool:
    return bool(words_of(name) & {"rollback", "revert", "undo", "hotfix"})


def reads_event_in_env(workflow: Workflow) -> bool:
    return "github.event." in str(workflow.node.raw.get("env"))


def reads_event(job: Job, *, manual: bool) -> bool:
    """Whether its work is about what the event names, and not a sweep that any later run repeats."""
    text = str({key: value for key, value in job.node.raw.items() if key not in ("if", "concurrency")})
    text = text if manual else text.replace("github.event.inputs", "")
    return bool(re.search(r"github\.(?:event\.(?!repo|action)|head_ref)|context\.(?:payload|issue)|EVENT_PATH", text))


def reads_labels(job: Job) -> bool:
    """Whether it looks up the labels of a pull request."""
    return any(
        words_of(step.uses or "") & {"label", "labels"} or re.search(r"--json \S*labels|\.labels\[", step.script or "")
        for step in job.steps
    )


def seeks_newest(job: Job, branch: str) -> bool:
    """Whether it takes the branch's newest commit in the place of its own, or compares the two."""
    checkouts = (step.get("with") for step in job.steps if "actions/checkout" in (step.uses or ""))
    refs = {ref.raw for given in checkouts if given and (ref := given.get("ref")) and isinstance(ref.raw, str)}
    moving = {branch, f"refs/heads/{branch}"}
    if any(
        ref in moving or re.search(r"github\.(?:ref|head_ref)|default_branch|head\.ref|head_branch", ref)
        for ref in refs
    ):
        return True
    return asks_if_newest(job)


def asks_if_newest(job: Job) -> bool:
    return any(mark in (step.script or "") for step in job.steps for mark in _FRESHNESS)
