"""Whether a job picks its work by what its own push changed, so that no later run makes up for it."""

from __future__ import annotations

import re

from onelane.check import shell
from onelane.check.deploy_table import words_of
from onelane.workflow.source import Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.workflow.model import Job, Step
    from onelane.workflow.node import Node

_MARKS = ("event.before", "event.commits", "HEAD^", "HEAD~1")
_ACTIONS = ("paths-filter", "changed-files", "changed-dirs", "changed-directories")
_CHATS = frozenset(("slack", "discord", "teams", "msteams", "telegram", "mattermost", "mail", "notify", "notification"))
_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))#(?: .*|$)|^\s*#.*")
_LINK = re.compile(r"(?:https://github\.com|server_url|SERVER_URL)[^\n]{0,200}?/compare/(?:\$\{\{.*?\}\}|\S)*")


def reads_changes(job: Job) -> Place | None:
    """Where it asks what this one push changed. One that names a base of its own may look further back."""
    for step in job.steps:
        if step.uses and any(action in step.uses for action in _ACTIONS) and not _has_own_base(step):
            return step.node["uses"].place
    whole = str(job.node.raw)
    compares = any(word in whole for word in ("diff", "affected", "--filter", "--since"))
    for mark in (mark for mark in _MARKS if mark in whole and (compares or mark.startswith("event"))):
        nodes = [job.node[key] for key in job.node.raw if key != "steps"]
        nodes += [step.node for step in job.steps if mark in str(step.node.raw) and not _only_tells(step)]
        if node := next((each for each in nodes if _uses(each.raw, mark)), None):
            return _place_of(f"github.{mark}" if mark.startswith("event") else mark, node)
    return None


def _uses(raw: object, mark: str) -> bool:
    """Whether it stands anywhere but in a comment, or in a link for people to follow."""
    if isinstance(raw, (dict, list)):
        return any(_uses(each, mark) for each in (raw.values() if isinstance(raw, dict) else raw))
    return mark in _LINK.sub("", _COMMENT.sub("", str(raw)))


def _only_tells(step: Step) -> bool:
    """Whether it writes to people, and hands nothing on to another step."""
    if step.uses:
        return bool(words_of(step.uses) & _CHATS)
    script = step.script or ""
    talkers = ("echo", "printf", *(["curl"] if words_of(script) & _CHATS else []))
    hands_on = re.search(r"\$\(|set-output|>(?!>? *[\"']?\$\{?GITHUB_STEP_SUMMARY)", script)
    return not hands_on and all(words[0] in talkers for words in shell.commands(script))


def _place_of(text: str, node: Node) -> Place:
    source, place = node.source, node.source.find(text, node.key_place)
    while place and source.lines[place.line - 1].lstrip().startswith("#"):
        place = source.find(text, Place(place.path, place.line + 1, 1))
    return place or node.key_place


def _has_own_base(step: Step) -> bool:
    given = step.get("with")
    bases = (given.get(key) for key in ("base", "base_sha", "since")) if given else ()
    return any(base and "event.before" not in str(base.raw) for base in bases)
