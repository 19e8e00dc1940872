"""Make an event from a few words, with the payload, ref and commit that GitHub would give it."""

from __future__ import annotations

from onelane.errors import InputError
from onelane.text import suggestion
from onelane.workflow.events import Event, read
from onelane.workflow.expressions.values import to_text, unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    Payload = dict[str, Any]

NO_COMMIT = "0" * 40


class EventFacts:
    """What a person says about an event. `sha` is the commit at `ref`; for a pull request, that of its test merge."""

    def __init__(
        self,
        name: str,
        *,
        repo: str,
        default_branch: str,
        sha: str,
        ref: str | None = None,
        before: str = NO_COMMIT,
        action: str | None = None,
        actor: str = "someone",
        number: int = 1,
        head: str | None = None,
        head_sha: str | None = None,
        base: str | None = None,
        base_sha: str | None = None,
        fork: bool | str = False,
        merged: bool = False,
        label: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        serial: int = 1,
        partial: bool = False,
    ) -> None:
        if name not in EVENTS:
            raise InputError(f"there is no event '{name}'{suggestion(name, EVENTS)}")
        self.name = name
        self.repo = repo
        self.default_branch = default_branch
        self.sha = sha
        ref = ref or default_branch
        self.ref = ref if ref.startswith("refs/") else f"refs/{'tags' if name == 'release' else 'heads'}/{ref}"
        self.ref_name = self.ref.split("/", 2)[-1]
        self.before = before
        self.action = action or ("closed" if merged else EVENTS[name][0])
        self.actor = actor
        self.number = number
        self.head = head or f"change-{number}"
        self.head_sha = head_sha or sha
        self.base = base or default_branch
        self.base_sha = base_sha or sha
        self.fork = f"fork-{number}" if fork is True else fork
        self.merged = merged
        self.label = label
        self.inputs = dict(inputs or {})
        self.serial = serial  # Makes the ids of comments, releases and the like differ between events.
        self.partial = partial

    def unshown(self, path: str, otherwise: Any, truth: bool | None = None) -> Any:
        """A member that a real payload has and nobody gave: unknown in a simulation, else a neutral value."""
        return unknown(f"github.event.{path}", truth) if self.partial else otherwise


def make_event(facts: EventFacts, payload: Payload | None = None, paths: Sequence[str] | None = None) -> Event:
    """`payload` is merged over the generated one, and the ref and commit follow the result."""
    generated = {
        "repository": {**_repository(facts.repo), "default_branch": facts.default_branch},
        "sender": {"login": facts.actor},
        **({"action": facts.action} if facts.action else {}),
        **EVENTS[facts.name][1](facts),
    }
    whole = merge(generated, payload or {})
    ref, sha = _subject(facts, whole)
    return Event(facts.name, whole, ref, sha, paths, facts.partial)


def merge(under: Payload, over: Payload) -> Payload:
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(under.get(key), dict)
        merged[key] = merge(under[key], value) if both else value
    return merged


def _subject(facts: EventFacts, payload: Payload) -> tuple[str, str]:
    def text(path: str) -> str:
        return to_text(read(payload, path))

    name = facts.name
    if name == "push":
        return text("ref"), facts.sha if payload.get("deleted") else text("after")
    if name == "pull_request" and read(payload, "pull_request.merged"):
        return f"refs/heads/{text('pull_request.base.ref')}", facts.sha
    if name in ("pull_request", "pull_request_review", "pull_request_review_comment"):
        return f"refs/pull/{text('pull_request.number')}/merge", facts.sha
    if name == "merge_group":
        return text("merge_group.head_ref"), text("merge_group.head_sha")
    if name == "release":
        return f"refs/tags/{text('release.tag_name')}", facts.sha
    if name in EVENTS_WITH_OWN_REF:
        return facts.ref, facts.sha
    return f"refs/heads/{text('repository.default_branch')}", facts.sha


def _repository(repo: str) -> Payload:
    return {"full_name": repo} if repo.startswith("local/") else {"full_name": repo, "name": repo.partition("/")[2]}


def _push(facts: EventFacts) -> Payload:
    return {
        "ref": facts.ref,
        "before": facts.before,
        "after": facts.sha,
        "created": facts.before == NO_COMMIT,
        "deleted": False,
        "forced": False,
        "base_ref": facts.unshown("base_ref", None) if facts.ref.startswith("refs/tags/") else None,
        "head_commit": {"id": facts.sha},
        "commits": facts.unshown("commits", [], True),
        "compare": facts.unshown("compare", "", True),
        "pusher": {"name": facts.actor},
    }


def _labelled(facts: EventFacts) -> Payload:
    if facts.action not in ("labeled", "unlabeled"):
        return {}
    return {"label": {"name": facts.label} if facts.label else {}}


def _topic(facts: EventFacts, key: str) -> Payload:
    topic = {
        "id": 1000 + facts.number,
        "node_id": f"node-{facts.number}",
        "number": facts.number,
        "state": "closed" if facts.action == "closed" or facts.merged else "open",
        "html_url": f"https://github.com/{facts.repo}/{key}/{facts.number}",
        "url": f"https://api.github.com/repos/{facts.repo}/{key}/{facts.number}",
    }
    if facts.label:
        topic["labels"] = [] if facts.action == "unlabeled" else [{"name": facts.label}]
    return topic


def _pull_request_object(facts: EventFacts) -> Payload:
    owner, _, name = facts.repo.partition("/")
    head_repo = f"{facts.fork}/{name}" if facts.fork else facts.repo
    head = {"ref": facts.head, "sha": facts.head_sha, "label": f"{facts.fork or owner}:{facts.head}"}
    base = {"ref": facts.base, "sha": facts.base_sha, "label": f"{owner}:{facts.base}"}
    return {
        **_topic(facts, "pull"),
        "draft": facts.action == "converted_to_draft",
        "merged": facts.merged,
        "merge_commit_sha": facts.sha,
        "user": {"login": facts.actor},
        "head": {**head, "repo": {**_repository(head_repo), "fork": bool(facts.fork)}},
        "base": {**base, "repo": _repository(facts.repo)},
    }


def _pull_request(facts: EventFacts) -> Payload:
    payload = {"number": facts.number, "pull_request": _pull_request_object(facts), **_labelled(facts)}
    if facts.action == "synchronize":
        payload.update(before=facts.before, after=facts.head_sha)
    for action, key in (("edited", "changes"), ("assigned", "assignee"), ("review_requested", "requested_reviewer")):
        if facts.action == action:
            payload[key] = {}
    return payload


def _issue_comment(facts: EventFacts) -> Payload:
    pull_request = {key: value for key, value in _topic(facts, "pull").items() if key.endswith("url")}
    return {"issue": {**_topic(facts, "issues"), "pull_request": pull_request}, **_objects("comment")(facts)}


def _merge_group(facts: EventFacts) -> Payload:
    queued = f"refs/heads/gh-readonly-queue/{facts.base}/pr-{facts.number}-{facts.base_sha}"
    head_ref = facts.ref if facts.ref.startswith("refs/heads/gh-readonly-queue/") else queued
    sides = {"head_ref": head_ref, "head_sha": facts.sha, "base_ref": f"refs/heads/{facts.base}"}
    return {"merge_group": {**sides, "base_sha": facts.base_sha, "head_commit": {"id": facts.sha}}}


def _release(facts: EventFacts) -> Payload:
    tag = f"v{facts.serial}.0.0" if facts.partial and facts.ref_name == facts.default_branch else facts.ref_name
    release = {"id": facts.serial, "tag_name": tag, "name": tag, "draft": False}
    return {"release": {**release, "prerelease": facts.action == "prereleased"}}


def _ref_event(facts: EventFacts) -> Payload:
    return {"ref": facts.ref_name, "ref_type": "tag" if facts.ref.startswith("refs/tags/") else "branch"}


def _deployment(facts: EventFacts) -> Payload:
    return {"deployment": {"id": facts.serial, "ref": facts.ref_name, "sha": facts.sha}}


def _workflow_run(facts: EventFacts) -> Payload:
    conclusion = "success" if facts.action == "completed" else None
    run = {"id": facts.serial, "head_branch": facts.ref_name, "head_sha": facts.head_sha, "conclusion": conclusion}
    return {"workflow": {}, "workflow_run": run}


def _objects(*keys: str) -> Callable[[EventFacts], Payload]:
    return lambda facts: {key: {"id": facts.serial} for key in keys}


def _on_pull_request(key: str) -> Callable[[EventFacts], Payload]:
    return lambda facts: {"pull_request": _pull_request_object(facts), **_objects(key)(facts)}


def _repository_dispatch(facts: EventFacts) -> Payload:
    action = facts.action or facts.unshown("action", "", True)
    return {"action": action, "branch": facts.default_branch, "client_payload": {}}


def _dispatch(facts: EventFacts) -> Payload:
    return {"ref": facts.ref, "inputs": facts.inputs}


# Each event's usual activity type, and its own part of the payload.
EVENTS: dict[str, tuple[str | None, Callable[[EventFacts], Payload]]] = {
    "push": (None, _push),
    "pull_request": ("synchronize", _pull_request),
    "pull_request_target": ("synchronize", _pull_request),
    "pull_request_review": ("submitted", _on_pull_request("review")),
    "pull_request_review_comment": ("created", _on_pull_request("comment")),
    "issue_comment": ("created", _issue_comment),
    "issues": ("opened", lambda facts: {"issue": _topic(facts, "issues"), **_labelled(facts)}),
    "discussion": ("created", lambda facts: {"discussion": _topic(facts, "discussions"), **_labelled(facts)}),
    "discussion_comment": (
        "created",
        lambda facts: {"discussion": _topic(facts, "discussions"), **_objects("comment")(facts)},
    ),
    "merge_group": ("checks_requested", _merge_group),
    "workflow_run": ("completed", _workflow_run),
    "workflow_dispatch": (None, _dispatch),
    "workflow_call": (None, _dispatch),
    "repository_dispatch": (None, _repository_dispatch),
    "schedule": (None, lambda facts: {}),
    "release": ("published", _release),
    "create": (None, _ref_event),
    "delete": (None, _ref_event),
    "deployment": ("created", _deployment),
    "deployment_status": ("created", lambda facts: {**_deployment(facts), **_objects("deployment_status")(facts)}),
    "status": (
        None,
        lambda facts: {
            "id": facts.serial,
            "sha": facts.head_sha,
            "commit": {"sha": facts.head_sha},
            **{key: facts.unshown(key, "") for key in ("state", "context", "description", "branches", "target_url")},
        },
    ),
    "registry_package": ("published", _objects("registry_package")),
    "check_run": ("completed", _objects("check_run")),
    "check_suite": ("completed", _objects("check_suite")),
    "label": ("created", _objects("label")),
    "milestone": ("created", _objects("milestone")),
    "branch_protection_rule": ("created", _objects("rule")),
    "fork": (None, _objects("forkee")),
    "page_build": (None, _objects("build")),
    "project": ("created", _objects("project")),
    "project_card": ("created", _objects("project_card")),
    "project_column": ("created", _objects("project_column")),
    "image_version": (None, _objects("image_version")),
    "gollum": (None, lambda facts: {"pages": facts.unshown("pages", [], True)}),
    "watch": ("started", _objects()),
    "public": (None, _objects()),
}
EVENTS_WITH_OWN_REF = frozenset(
    ("workflow_dispatch", "workflow_call", "create", "deployment", "deployment_status", "registry_package")
)
