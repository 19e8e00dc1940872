"""From the names that people and workflows give to refs, to full refs and commits."""

from __future__ import annotations

import re

from onelane.errors import InputError
from onelane.repository.git import Git

PULL_REF = re.compile(r"refs/pull/(\d{1,9})/(?:merge|head)")


def tip(git: Git, revision: str | None) -> str | None:
    """Return a revision's commit. A clone may know a branch only as its remote's."""
    if not revision or "\0" in revision:
        return None
    found = git.find_commit(revision)
    if not found and revision.startswith("refs/heads/"):
        return tip(git, revision.replace("refs/heads/", "refs/remotes/origin/", 1))
    return found


def full_ref(git: Git, name: str) -> str:
    if name.startswith("refs/"):
        return name
    is_tag = not tip(git, f"refs/heads/{name}") and tip(git, f"refs/tags/{name}")
    return f"refs/{'tags' if is_tag else 'heads'}/{name}"


def ref_of(git: Git, commit: str) -> str:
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
