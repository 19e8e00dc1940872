"""Which steps of a job deploy, and to what. Only this file and its table decide that."""

from __future__ import annotations

import re
from functools import cache, cached_property

from onelane.check import guards, shell, trials, work
from onelane.check.deploy_table import (
    APPLY,
    DEPLOY,
    HANDED_OVER,
    NEEDED_INPUTS,
    NONE,
    PARTS_OF_SITE,
    PUBLISH,
    SITE,
    STEPWISE,
    TEARDOWN,
    DeployTable,
    Entry,
    guess,
    words_of,
    wrapped_script,
    writes_out,
)
from onelane.text import suggestion
from onelane.workflow.expressions.values import Partial, to_text, unknown
from onelane.workflow.node import Node
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from onelane.workflow.model import Job, Step, Workflow
    from onelane.workflow.progress import Leg
    from onelane.workflow.project import Project
    from onelane.workflow.source import Place

_DRY_FLAGS = (
    "--dry-run",
    "--dryrun",
    "--what-if",
    "--noop",
    "--check",
    "--snapshot",
    "--help",
    "--preview-only",
    "--draft",
    "--build-only",
)
_DRY_NAMES = ("dryrun", "whatif", "planonly", "draft")
_LOCKS = ("turnstyle", "mutex", "workflow-queue", "github/lock", "branch-deploy", "cancel-workflow")
_PLACES = ("publish_branch", "branch", "target_branch", "external_repository", "repository-name", "repo")
_STEP_CONTEXTS = {
    **{name: Partial(name, {}) for name in ("steps", "job", "runner", "secrets")},
    **{f"{name}()": lambda *_: True for name in ("success", "always")},
    **{f"{name}()": lambda *_: False for name in ("failure", "cancelled")},
    "hashfiles()": lambda *_: unknown("hashFiles"),
}


class Deploy:
    """One step, or one command of it, as it would run in a leg.

    | fixed | the table knows where it writes |
    | named | the target has a name of its own, beyond a command that happens to be the same |
    | guarded | it runs under `onelane run`, or in onelane's action |
    | address | the target at a glance: it is the same wherever `target` is |
    | target | the same for deploys that write to one place |
    | content | the same where they also write the same there |
    """

    def __init__(self, leg: Leg, candidate: _Candidate) -> None:
        entry = candidate.entry
        self._leg = leg
        self._step = candidate.step
        self._owner = candidate.step or leg.job
        self._words = candidate.words or []
        self._site = entry.target
        self.kind = entry.kind
        self.what = entry.what
        self.tool = entry.target or entry.what
        self.listed = entry.listed
        self.guarded = candidate.guarded
        self.environment = leg.environment
        self.fixed = bool(entry.target)
        self.named = bool(entry.target or (leg.environment and "«" not in leg.environment))
        self.title = f"`{entry.what}`" if candidate.step or leg.job.uses else f"job '{leg.job.id}'"
        self.words = entry.target or f"the environment '{leg.environment}'"

    @cached_property
    def runs(self) -> bool | None:
        """Whether it runs, and for real. None where that rests on a step's output."""
        condition = self._step.get("if") if self._step else None
        try:
            runs = condition.holds(self._contexts(condition.raw)) if condition else True
        except SourceError:
            runs = None
        if runs is False or not self._counts():
            return False
        flags = " ".join([*self._arguments, *map(to_text, self._given.values())]).replace("«", " «").split()
        has_switch = any(_is_dry_name(name) for owner in self._env_owners for name in _raw_mapping(owner.get("env")))
        return (
            False
            if _says_dry(self._given) or any(map(_is_dry_flag, flags)) or (has_switch and _says_dry(self._env))
            else runs
        )

    @property
    def may_rehearse(self) -> bool:
        """Whether the job speaks of a dry run or a snapshot, and the command has a word that the files do not show."""
        hidden = any(word.startswith(("$", "«steps", "«env", "«needs")) for word in self._arguments)
        return hidden and bool(re.search("dry|--snapshot", str(self._leg.job.node.raw).lower()))

    @property
    def is_delegated(self) -> bool:
        """Whether only a name says that it deploys, and the work is done in a workflow that cannot be seen."""
        job = self._leg.job
        return self._step is None and not self.listed and bool(job.uses or work.starts_a_workflow(job))

    @property
    def is_handed_over(self) -> bool:
        """Whether a platform carries it out, whatever becomes of the job."""
        if self._words or not self._step:
            return self.what in HANDED_OVER
        return self.kind == DEPLOY and not self.what.startswith(".") and STEPWISE.isdisjoint(words_of(self.what))

    def _counts(self) -> bool:
        if self.kind == PUBLISH and self._leg.contexts["github"]["ref_type"] != "tag" and self._is_rolling():
            return False
        if self._words and not writes_out(self.what, self._arguments):
            return False
        return self.what not in NEEDED_INPUTS or not self._given.keys().isdisjoint(NEEDED_INPUTS[self.what])

    def _is_rolling(self) -> bool:
        """Whether the next build makes this one obsolete: by its name, or since it has the same tag each time."""
        leg, given = self._leg, _raw_mapping(self._owner.get("with"))
        tag = given.get("tag_name") or given.get("tag")
        if self._words[:3] == ["gh", "release", "create"]:
            tag = next(iter(self._words[3:]), None)
        names = [leg.frame.workflow.file, leg.path, self.what, *self._words, str(given.get("publish", ""))]
        constant = isinstance(tag, str) and tag.isalpha() and "release" in self.what
        if constant or given.get("prerelease") is True or work.is_disposable(" ".join(names)):
            return True
        # These publish the version in the build file, which between releases is a snapshot.
        by_build_file = self.what.split()[0] in ("gradle", "gradlew", "mvn", "mvnw")
        routine = leg.contexts["github"]["event_name"] in ("push", "schedule")
        return (
            by_build_file and routine and "release" not in words_of(" ".join([*names, leg.contexts["github"]["ref"]]))
        )

    @cached_property
    def place(self) -> Place:
        if self._step is None:
            return self._leg.job.place
        if not self._words:
            return self._step.node["uses"].place
        node = self._step.get("run") or self._step.get("with") or self._step.node["uses"]
        return node.source.find(" ".join(self._words[:2]), node.place) or node.key_place

    @property
    def whole(self) -> bool:
        """Whether it replaces all that is there."""
        return self.kind == SITE and not any(self._given.get(key) or key == self.what for key in PARTS_OF_SITE)

    @cached_property
    def address(self) -> tuple[str | None, ...]:
        if self.fixed:
            return self._site, *(
                to_text(self._given[key]) for key in _PLACES if self._given.get(key) not in (None, "gh-pages")
            )
        return self.environment, self.what, self._operands

    @property
    def target(self) -> tuple[str | None, ...]:
        return self.address if self.fixed else self.content

    @cached_property
    def content(self) -> tuple[str | None, ...]:
        """Besides the command, a folder, a variable, the matrix or a called workflow's input may choose."""
        leg, folders = self._leg, [self._owner.get("working-directory")]
        for defaults in (leg.job.get("defaults"), leg.frame.workflow.get("defaults")):
            folders.append((run := defaults and defaults.get("run")) and run.get("working-directory"))
        folder = next((to_text(_value(node, self._contexts(node.raw))) for node in folders if node), "")
        script = (self._step and self._step.script) or ""
        moves = [self._expand(words[-1]) for words in shell.commands(script) if words[0] in ("cd", "pushd")]
        values = {
            **self._env,
            **(leg.contexts.get("matrix") or {}),
            **(leg.contexts["inputs"] if leg.frame.caller else {}),
        }
        return self.environment, self.what, self._operands, _without_commit([folder, *moves, *_pairs(values)])

    @cached_property
    def _operands(self) -> str:
        """A bare switch, such as `--previous`, says how and not where."""
        words = [word for word in self._arguments if not word.startswith("-") or "=" in word]
        return _without_commit(words or _pairs(self._given))

    @cached_property
    def _arguments(self) -> list[str]:
        return [self._expand(word) for word in self._words]

    @cached_property
    def _given(self) -> dict[str, Any]:
        node = self._owner.get("with")
        return _mapping(node, self._contexts(node.raw)) if node else {}

    @property
    def _env_owners(self) -> list[Workflow | Job | Step]:
        return [self._leg.frame.workflow, self._leg.job, *filter(None, [self._step])]

    @cached_property
    def _env(self) -> dict[str, Any]:
        env: dict[str, Any] = {}
        for owner in self._env_owners:
            env.update(_mapping(owner.get("env"), {**self._leg.contexts, **_STEP_CONTEXTS, "env": Partial("env", env)}))
        return env

    def _contexts(self, written: object) -> dict[str, Any]:
        """Evaluating `env` is most of the cost, and most values do not read it."""
        return {
            **self._leg.contexts,
            **_STEP_CONTEXTS,
            "env": Partial("env", self._env if "env" in str(written) else {}),
        }

    def _expand(self, word: str) -> str:
        def variable(match: re.Match[str]) -> str:
            github = self._leg.contexts["github"] if match[1].startswith("GITHUB_") else {}
            return to_text(self._env.get(match[1], github.get(match[1][7:].lower(), match[0])))

        if "${{" in word:
            word = to_text(_value(Node.of(word, ""), self._contexts(word))).replace('"', "")
        return re.sub(r"\$\{?(\w+)\}?", variable, word) if "$" in word else word


class _Candidate:
    """A step that deploys unless its values say otherwise. `step` is None where the whole job is the evidence."""

    def __init__(self, entry: Entry, step: Step | None, words: list[str] | None = None, guarded: bool = False) -> None:
        self.entry = entry
        self.step = step
        self.words = words
        self.guarded = guarded


class Deploys:
    def __init__(self, project: Project) -> None:
        self.table = DeployTable(project.settings)
        for name in self.table.jobs if not project.errors else ():
            known = [f"{workflow.file}/{job}" for workflow in project.workflows.values() for job in workflow.jobs]
            if name not in known:
                raise project.settings.error(f"there is no FILE/JOB '{name}'{suggestion(name, known)}", "jobs", name)
        self._candidates: dict[Job, list[_Candidate]] = {}

    def tools(self, workflow: Workflow, job: Job) -> set[str]:
        if job not in self._candidates:
            self._candidates[job] = self._find(workflow, job)
        return {each.entry.target or each.entry.what for each in self._candidates[job]}

    def of(self, leg: Leg) -> list[Deploy]:
        if not self.tools(leg.frame.workflow, leg.job) or _says_dry(leg.contexts["inputs"]):
            return []
        found = (Deploy(leg, each) for each in self._candidates[leg.job])
        deploys = [each for each in found if each.runs is not False]
        for made in (each for each in deploys if each.kind == APPLY):
            tool = made.what.split()[0]
            if any(
                each.kind == TEARDOWN and each.what.startswith(tool) and each.place > made.place for each in deploys
            ):
                return []  # What a job builds and then destroys is a test rig.
        return deploys

    def _find(self, workflow: Workflow, job: Job) -> list[_Candidate]:
        if own := self.table.jobs.get(f"{workflow.file}/{job.id}"):
            return [] if own.kind == NONE else [_whole_job(own, job)]
        if job.uses:
            entry = None if job.callee else self.table.action(job.uses)
            return [_Candidate(entry, None)] if entry and entry.kind != NONE else []
        found = [each for step in self._hinted_steps(job) for each in self._in_step(step)]
        if found and trials.is_trial(workflow, job):
            found = [each for each in found if _outlasts_trial(each, workflow, job)]
        elif not found and (entry := guess(job.id, f"the job {job.id}")) and (job.environment or work.logs_in(job)):
            # A job of that name with a host or an environment, but not one that only holds secrets or an approval.
            does_more = any(step.uses or not _only_talks(step.script or "") for step in job.steps)
            found = [_whole_job(entry, job)] if does_more else []
        return [each for each in found if each.entry.kind != NONE]

    def _hinted_steps(self, job: Job) -> Iterator[Step]:
        """Most jobs have no step that could match, and their scripts are never parsed."""
        raws = job.node.raw.get("steps") or ()
        if any(self.table.could_match(raw) for raw in raws):
            yield from (step for step in job.steps if self.table.could_match(step.node.raw))

    def _in_step(self, step: Step) -> Iterator[_Candidate]:
        in_action = guards.is_action(step)
        if step.uses and (entry := self.table.action(step.uses)):
            yield _Candidate(entry, step, guarded=in_action)
        for words in shell.commands(step.script or wrapped_script(step.node.raw)):
            inner = guards.inner_command(words)
            if inner and (entry := self.table.command(inner)):
                yield _Candidate(entry, step, inner, in_action or guards.is_run(words))


def _outlasts_trial(candidate: _Candidate, workflow: Workflow, job: Job) -> bool:
    entry, step = candidate.entry, candidate.step
    if entry.kind in (SITE, PUBLISH) or (entry.says_deploy and work.has_credentials(workflow, job)):
        return True
    return step is not None and trials.is_no_set_up(workflow, job, step)


def _whole_job(entry: Entry, job: Job) -> _Candidate:
    """No step is known to be the deploy, so it is taken to be the one that holds a group, if one does."""
    held = (guards.is_action(step) or any(map(guards.is_run, shell.commands(step.script or ""))) for step in job.steps)
    return _Candidate(entry, None, guarded=any(held))


def takes_own_lock(job: Job) -> bool:
    """Whether the job keeps runs apart by an action instead of a group."""
    return any(mark in step.uses.lower() for step in job.steps if step.uses for mark in _LOCKS)


def _only_talks(script: str) -> bool:
    return all(words[0] in ("echo", "printf", "true", ":", "exit") for words in shell.commands(script))


def _pairs(values: dict[str, Any]) -> list[str]:
    return sorted(f"{key}={to_text(value)}" for key, value in values.items())


def _is_dry_flag(word: str) -> bool:
    flag, _, value = word.strip("'\"").partition("=")
    return (flag in _DRY_FLAGS and value not in ("false", "none")) or "test.pypi" in word or word == "testpypi"


@cache
def _is_dry_name(name: str) -> bool:
    return name.lower().replace("_", "").replace("-", "") in _DRY_NAMES


def _says_dry(values: dict[str, Any]) -> bool:
    return any(_is_dry_name(name) and to_text(value).lower() in ("true", "1") for name, value in values.items())


def _without_commit(words: list[str]) -> str:
    """The commit says which version is deployed, not where."""
    return re.sub(r"\b[0-9a-f]{40}\b", "COMMIT", " ".join(words))


def _value(node: Node, contexts: dict[str, Any]) -> Any:
    try:
        return node.evaluate(contexts)
    except SourceError:
        return unknown("error")  # A mistake outside `concurrency` is for other tools to report.


def _raw_mapping(node: Node | None) -> dict[str, Any]:
    return node.raw if node and isinstance(node.raw, dict) else {}


def _mapping(node: Node | None, contexts: dict[str, Any]) -> dict[str, Any]:
    pairs = _raw_mapping(node).items()
    return {key: _value(node[key], contexts) if node and "${{" in str(raw) else raw for key, raw in pairs}
