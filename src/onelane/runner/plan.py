"""What a person asked for, and the run that it comes to."""

from __future__ import annotations

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from onelane.repository.git import Git
from onelane.workflow.events import Event
from onelane.workflow.model import Workflow
from onelane.workflow.project import Project


@dataclass(frozen=True)
class Subject:
    """The workflow and its event. `git` is None in a folder that no repository contains."""

    project: Project
    workflow: Workflow
    event: Event
    root: str
    git: Git | None
    committed_at: int | None


@dataclass(frozen=True)
class Plan:
    """`fields` go into every ticket, and `numbering` into those that take a group. `environment` is the steps'."""

    subject: Subject
    repo: str
    location: str  # of the store, with its password
    grace: float
    wait: float | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    numbering: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    skipped_uses: list[str] = field(default_factory=list)

    def skips(self, uses: str | None) -> bool:
        """A pattern without `@` matches every version."""
        names = (uses.lower(), uses.lower().partition("@")[0]) if uses else ()
        return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in self.skipped_uses)
