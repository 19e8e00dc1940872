"""A commit's generation: the count of all its ancestors, where that count tells older from newer."""

from __future__ import annotations

from onelane.errors import InputError
from onelane.repository.git import Git


def git_generation(git: Git, revision: str = "HEAD", *, urgent: bool, default_branch: str | None = None) -> int | None:
    """Return the count, with the commit itself. A rollback or override off the default branch has none."""
    commit = git.commit(revision)
    if git.text("rev-parse", "--is-shallow-repository") == "true":
        raise InputError(
            "--generation git cannot count commits in a shallow clone; "
            "run 'git fetch --unshallow', or give actions/checkout 'fetch-depth: 0'"
        )
    branch = default_branch or git.default_branch()
    # The shared branch, where there is one: commits that only this clone has would move the mark past everyone's.
    names = (f"refs/remotes/origin/{branch}", f"refs/heads/{branch}")
    tip = next((name for name in names if git.maybe("rev-parse", "--verify", "--quiet", name)), None)
    if tip and not git.text("rev-list", "--max-count=1", commit, f"^{tip}"):
        return int(git.text("rev-list", "--count", commit))
    if urgent:
        return None
    shown = tip.removeprefix("refs/remotes/").removeprefix("refs/heads/") if tip else f"{branch}, which is not here"
    raise InputError(
        f"--generation git would mislead: commit {commit[:7]} is not on the default branch, {shown}; "
        "merge, push or fetch it, or send a hotfix with --override or --rollback"
    )
