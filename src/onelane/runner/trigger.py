"""Find the workflow, and complete its event from the repository."""

from __future__ import annotations

import os
import re
import zlib
from dataclasses import dataclass, field
from typing import Any

from onelane.errors import InputError
from onelane.repository.git import Git
from onelane.repository.load import find_root, load_commit, load_folder, relative_path
from onelane.runner.plan import Subject
from onelane.workflow.events import Event
from onelane.workflow.model import Workflow
from onelane.workflow.payloads import NO_COMMIT, EventFacts, make_event, merge
from onelane.workflow.project import Project

_PULL_REF = re.compile(r"refs/pull/(\d{1,9})/(?:merge|head)")


@dataclass(frozen=True)
class Trigger:
    """The command line's words. Whatever is None comes from git."""

    file: str
    folder: str | None
    event: str
    actor: str
    ref: str | None = None
    sha: str | None = None
    before: str | None = None
    payload: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)


def find_subject(trigger: Trigger) -> Subject:
    """Files come from the working tree where the event is about its commit and no --sha is given, else from git."""
    path = os.path.realpath(os.path.join(trigger.folder or ".", trigger.file))
    if not os.path.exists(path) and os.path.isfile(trigger.file):
        path = os.path.realpath(trigger.file)
    start = trigger.folder or (os.path.dirname(path) if os.path.isfile(path) else ".")
    root = os.path.realpath(find_root(start))
    git = Git(start)
    if not git.maybe("rev-parse", "--git-dir"):
        if trigger.sha:
            git.root()  # It raises, with git's own reason.
        project, workflow = _from_folder(trigger, root, path)
        return Subject(project, workflow, _event(trigger, project, None, trigger.ref, NO_COMMIT), root, None, None)

    git = Git(git.root())
    is_bare = git.is_bare()
    ref = _full_ref(git, trigger.ref or trigger.payload.get("ref"))
    checked_out = None if is_bare or trigger.sha else _tip(git, "HEAD")
    is_subproject = checked_out and root.startswith(f"{git.folder}/")  # Its workflows are not the repository's.
    commit = git.commit(trigger.sha or _tip(git, ref) or "HEAD")
    ref = ref or _ref_of(git, commit)

    def subject_at(commit: str) -> Subject:
        if commit == checked_out or is_subproject:
            project, workflow = _from_folder(trigger, root, path)
        else:
            project, workflow = _from_commit(trigger, git, commit, path)
        event = _event(trigger, project, git, ref, commit)
        committed_at = min(int(git.text("rev-list", "-1", "--timestamp", commit, "--").split()[0]), 2**35)
        return Subject(project, workflow, event, git.folder if is_bare else root, git, committed_at)

    subject = subject_at(commit)
    # A payload may name a commit, and an event such as `schedule` is about the default branch, whatever is checked out.
    event = subject.event
    meant = _tip(git, event.sha if event.sha != commit else event.ref)
    return subject_at(meant) if meant and meant != commit and not trigger.sha else subject


def _from_folder(trigger: Trigger, root: str, path: str) -> tuple[Project, Workflow]:
    if os.path.isfile(path):
        project = load_folder(root, [path])
        return project, project.find(relative_path(root, path))
    project = load_folder(root)
    return project, project.find(trigger.file)


def _from_commit(trigger: Trigger, git: Git, commit: str, path: str) -> tuple[Project, Workflow]:
    name = relative_path(git.folder, path)
    if name.startswith("../"):
        raise InputError(f"{trigger.file} is read at commit {commit[:7]}, so it must lie in {git.folder}")
    project = load_commit(git, commit, [name])
    if name in project.workflows or name in project.errors:
        return project, project.find(name)
    try:
        return project, project.find(trigger.file)
    except InputError as error:
        raise InputError(f"at commit {commit[:7]}, {error}") from None


def _tip(git: Git, revision: str | None) -> str | None:
    if not revision:
        return None
    return git.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")


def _full_ref(git: Git, ref: object) -> str | None:
    if not isinstance(ref, str):
        return None
    is_tag = not _tip(git, f"refs/heads/{ref}") and _tip(git, f"refs/tags/{ref}")
    return ref if ref.startswith("refs/") else f"refs/{'tags' if is_tag else 'heads'}/{ref}"


def _ref_of(git: Git, commit: str) -> str:
    """Never guess a branch that lacks the commit: filters and gates would let it through as that branch."""
    containing = git.text("for-each-ref", "--format=%(refname)", "--contains", commit).splitlines()
    default = git.default_branch()
    if (current := git.current_ref()) in containing:
        return str(current)
    if {f"refs/heads/{default}", f"refs/remotes/origin/{default}"}.intersection(containing):
        return f"refs/heads/{default}"
    own = [ref for ref in containing if ref.startswith(("refs/heads/", "refs/tags/"))]
    if len(own) != 1:
        raise InputError(f"cannot tell which branch or tag commit {commit[:7]} stands for; name it with --ref")
    return own[0]


def _event(trigger: Trigger, project: Project, git: Git | None, ref: str | None, commit: str) -> Event:
    default = project.settings.default_branch
    pull = _PULL_REF.fullmatch(ref or "")
    head = ((git and git.current_ref() if pull else ref) or default).removeprefix("refs/heads/")
    before = trigger.before or (git and _tip(git, f"{commit}^")) or NO_COMMIT
    facts = EventFacts(
        trigger.event,
        repo=project.repo,
        default_branch=default,
        sha=commit,
        ref=ref,
        before=(git and _tip(git, before)) or before,
        actor=trigger.actor,
        # Two branches must not pass for one pull request, and cancel each other.
        number=int(pull[1]) if pull else 1 + zlib.crc32(os.fsencode(head)) % 999_999,
        head=head,
        base_sha=_tip(git, f"refs/heads/{default}") if git and trigger.event != "push" else None,
        inputs=trigger.inputs,
    )
    payload, paths = trigger.payload, None
    if git and trigger.event == "push":
        payload = merge({"head_commit": _commit_object(git, commit)}, payload)
        paths = git.changed_paths(trigger.before, commit) if trigger.before else None
    elif git and trigger.event.startswith("pull_request") and head != default:
        paths = git.changed_paths(f"refs/heads/{default}", commit, since_fork=True)
    return make_event(facts, payload, paths)


def _commit_object(git: Git, commit: str) -> dict[str, Any]:
    record = git.text("rev-list", "-1", "--format=%x00%an%x00%ae%x00%cI%x00%B", commit, "--")
    _, name, email, timestamp, message = record.split("\0", 4)
    return {"message": message, "timestamp": timestamp, "author": {"name": name, "email": email}}
