"""Which steps of a job deploy, and to what. Only this file and its table decide that."""

from __future__ import annotations

import re
from functools import cached_property

from onelane.check import shell, work
from onelane.check.deploy_table import (
    APPLY,
    NONE,
    PARTS_OF_SITE,
    PUBLISH,
    SITE,
    TEARDOWN,
    DeployTable,
    Entry,
    guess,
    wrapped_script,
)
from onelane.workflow.expressions.values import Partial, Unknown, to_text, unknown
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from onelane.workflow.model import Job, Step, Workflow
    from onelane.workflow.node import Node
    from onelane.workflow.progress import Leg
    from onelane.workflow.settings import Settings
    from onelane.workflow.source import Place

_DRY_FLAGS = ("--dry-run", "--dryrun", "--what-if", "--noop", "--check", "--snapshot", "--help", "--preview-only")
_DRY_NAMES = ("dryrun", "whatif", "planonly")
_LOCKS = ("turnstyle", "mutex", "workflow-queue", "github/lock", "branch-deploy", "cancel-workflow")
_PLACES = ("publish_branch", "branch", "target_branch", "external_repository", "repository-name", "repo")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_STEP_CONTEXTS = {
    **{name: Partial(name, {}) for name in ("steps", "job", "runner", "secrets")},
    **{f"{name}()": lambda *_: True for name in ("success", "always")},
    **{f"{name}()": lambda *_: False for name in ("failure", "cancelled")},
    "hashfiles()": lambda *_: unknown("hashFiles"),
}


class Deploy:
    """`target` is equal for deploys that write to one place, and `content` where they also write the same there.

    `named` says that the target has a name of its own, beyond a command that happens to be the same.
    `whole` says that it replaces all that is there.
    `doubtful` says that whether it runs rests on a step's output. `guarded` is for a step under `onelane run`.
    """

    def __init__(self, entry: Entry, place: Place, leg: Leg, arguments: str, surroundings: str = "") -> None:
        self.kind = entry.kind
        self.what = entry.what
        self.listed = entry.listed
        self.place = place
        self.environment = leg.environment
        self.title = entry.what if entry.what.startswith("the job ") else f"`{entry.what}`"
        self.fixed = bool(entry.target)
        self.named = bool(entry.target or (leg.environment and "«" not in leg.environment))
        self.words = entry.target or (f"the environment '{leg.environment}'" if self.named else "one target")
        self.content = (leg.environment, entry.what, arguments, surroundings)
        self.target: tuple[str | None, ...] = (entry.target,) if entry.target else self.content
        self.whole = False
        self.doubtful = False
        self.guarded = False


class _Candidate:
    """A step that deploys unless its values say otherwise. `step` is None where the whole job is the evidence."""

    def __init__(self, entry: Entry, step: Step | None, words: list[str] | None = None, guarded: bool = False) -> None:
        self.entry = entry
        self.step = step
        self.words = words
        self.guarded = guarded


class Deploys:
    def __init__(self, settings: Settings) -> None:
        self.table = DeployTable(settings)
        self._candidates: dict[Job, list[_Candidate]] = {}

    def may_deploy(self, workflow: Workflow, job: Job) -> bool:
        if job not in self._candidates:
            self._candidates[job] = self._find(workflow, job)
        return bool(self._candidates[job])

    def of(self, leg: Leg) -> list[Deploy]:
        if not self.may_deploy(leg.frame.workflow, leg.job) or _says_dry(leg.contexts["inputs"]):
            return []
        found = (_Evaluation(leg, each).deploy() for each in self._candidates[leg.job])
        deploys = [each for each in found if each]
        for made in (each for each in deploys if each.kind == APPLY):
            tool = made.what.split()[0]
            if any(
                each.kind == TEARDOWN and each.what.startswith(tool) and each.place > made.place for each in deploys
            ):
                return []  # What a job builds and then destroys is a test rig.
        return deploys

    def _find(self, workflow: Workflow, job: Job) -> list[_Candidate]:
        if own := self.table.jobs.get(f"{workflow.file}/{job.id}"):
            return [] if own.kind == NONE else [_Candidate(own, None)]
        if job.uses:
            entry = None if job.callee else self.table.action(job.uses)
            return [_Candidate(entry, None)] if entry and entry.kind != NONE else []
        found = [each for step in self._hinted_steps(job) for each in self._in_step(step)]
        if found and work.is_trial(job):
            found = [each for each in found if each.entry.kind in (SITE, PUBLISH) or each.entry.says_deploy]
        elif not found and job.environment and (entry := guess(job.id, f"the job {job.id}")):
            # An environment with a job of that name, but not one that only holds secrets or an approval.
            does_more = any(step.uses or not _only_talks(step.script or "") for step in job.steps)
            found = [_Candidate(entry, None)] if does_more else []
        return [each for each in found if each.entry.kind != NONE]

    def _hinted_steps(self, job: Job) -> Iterator[Step]:
        """Most jobs have no step that could match, and their scripts are never parsed."""
        raws = job.node.raw.get("steps") or ()
        if any(self.table.could_match(raw) for raw in raws):
            yield from (step for step in job.steps if self.table.could_match(step.node.raw))

    def _in_step(self, step: Step) -> Iterator[_Candidate]:
        if step.uses and (entry := self.table.action(step.uses)):
            yield _Candidate(entry, step)
        for words in shell.commands(step.script or wrapped_script(step.node.raw)):
            guarded = shell.program(words) == "onelane" and words[1:2] == ["run"] and "--" in words[:-1]
            inner = shell.unwrapped(words[words.index("--") + 1 :]) if guarded else words
            if inner and (entry := self.table.command(inner)):
                yield _Candidate(entry, step, inner, guarded)


def takes_own_lock(job: Job) -> bool:
    """Whether the job keeps runs apart by an action instead of a group."""
    return any(mark in step.uses.lower() for step in job.steps if step.uses for mark in _LOCKS)


class _Evaluation:
    def __init__(self, leg: Leg, candidate: _Candidate) -> None:
        self.leg = leg
        self.candidate = candidate
        self.owner = candidate.step or leg.job

    @cached_property
    def contexts(self) -> dict[str, Any]:
        env: dict[str, Any] = {}
        contexts = {**self.leg.contexts, **_STEP_CONTEXTS, "env": Partial("env", {})}
        for owner in dict.fromkeys((self.leg.frame.workflow, self.leg.job, self.owner)):
            env.update(_mapping(owner.get("env"), contexts))  # type: ignore[attr-defined]
            contexts["env"] = Partial("env", env)
        return contexts

    def deploy(self) -> Deploy | None:
        step, words = self.candidate.step, self.candidate.words
        runs = _holds(step.get("if") if step else None, self.contexts)
        if runs is False:
            return None
        given = _mapping(self.owner.get("with"), self.contexts)
        arguments = [self._expand(word) for word in words or ()]
        flags = " ".join([*arguments, *map(to_text, given.values())]).replace("«", " «").split()
        if _says_dry(given) or _says_dry(self.contexts["env"]) or any(map(_is_dry_flag, flags)):
            return None
        if self.candidate.entry.what == "aws s3 sync" and not _uploads(shell.operands(arguments)[3:]):
            return None
        identity = [word for word in arguments if not word.startswith("-") or "=" in word] if words else _pairs(given)
        place = self._place()
        deploy = Deploy(
            self.candidate.entry, place, self.leg, self._masked(identity), self._masked(self._surroundings())
        )
        deploy.doubtful, deploy.guarded = runs is None, self.candidate.guarded
        if self.candidate.entry.target:
            deploy.target += tuple(to_text(given[key]) for key in _PLACES if given.get(key) not in (None, "gh-pages"))
        deploy.whole = deploy.kind == SITE and not any(given.get(key) or key == deploy.what for key in PARTS_OF_SITE)
        return deploy

    def _place(self) -> Place:
        step, words = self.candidate.step, self.candidate.words
        if step is None:
            return self.leg.job.place
        node = step.get("run") or step.get("with") or step.node
        if words:
            return node.source.find(" ".join(words[:2]), node.place) or node.key_place
        return step.node["uses"].place

    def _surroundings(self) -> list[str]:
        """What else may choose the target: the folder, the variables, and a called workflow's inputs."""
        folders = [self.owner.get("working-directory")]
        for defaults in (self.leg.job.get("defaults"), self.leg.frame.workflow.get("defaults")):
            folders.append((run := defaults and defaults.get("run")) and run.get("working-directory"))
        script = self.candidate.step.script if self.candidate.step else None
        moves = [self._expand(words[-1]) for words in shell.commands(script or "") if words[0] in ("cd", "pushd")]
        folder = next((to_text(_value(node, self.contexts)) for node in folders if node), "")
        values = {**self.contexts["env"], **(self.leg.contexts.get("matrix") or {})}
        return [folder, *moves, *_pairs({**values, **(self.leg.contexts["inputs"] if self.leg.frame.caller else {})})]

    def _expand(self, word: str) -> str:
        def variable(match: re.Match[str]) -> str:
            name, github = match[1], self.contexts["github"]
            value = self.contexts["env"].get(name, github.get(name.removeprefix("GITHUB_").lower(), match[0]))
            return to_text(value)

        if "${{" in word:
            node = self.owner.node
            word = to_text(_value(type(node)(word, node.source, node.place), self.contexts)).replace('"', "")
        return _VARIABLE.sub(variable, word) if "$" in word else word

    def _masked(self, words: list[str]) -> str:
        """The commit says which version is deployed, not where."""
        return re.sub(r"\b[0-9a-f]{40}\b", "COMMIT", " ".join(words))


def _only_talks(script: str) -> bool:
    return all(words[0] in ("echo", "printf", "true", ":", "exit") for words in shell.commands(script))


def _uploads(destinations: list[str]) -> bool:
    return any(word.startswith("s3://") and "cache" not in word.lower() for word in destinations)


def _pairs(values: dict[str, Any]) -> list[str]:
    return sorted(f"{key}={to_text(value)}" for key, value in values.items())


def _is_dry_flag(word: str) -> bool:
    flag, _, value = word.strip("'\"").partition("=")
    return (flag in _DRY_FLAGS and value not in ("false", "none")) or "test.pypi" in word or word == "testpypi"


def _says_dry(values: dict[str, Any]) -> bool:
    for key, value in values.items():
        name = key.lower().replace("_", "").replace("-", "")
        if name in _DRY_NAMES and not isinstance(value, Unknown) and to_text(value).lower() in ("true", "1"):
            return True
    return False


def _value(node: Node, contexts: dict[str, Any]) -> Any:
    try:
        return node.evaluate(contexts)
    except SourceError:
        return unknown("error")  # A mistake outside `concurrency` is for other tools to report.


def _mapping(node: Node | None, contexts: dict[str, Any]) -> dict[str, Any]:
    if node is None or not isinstance(node.raw, dict):
        return {}
    return {key: _value(node[key], contexts) if "${{" in str(raw) else raw for key, raw in node.raw.items()}


def _holds(condition: Node | None, contexts: dict[str, Any]) -> bool | None:
    try:
        return condition.holds(contexts) if condition else True
    except SourceError:
        return None
