"""Keep an environment's gate: reviewers, a wait timer, and the refs that may deploy.

'set' changes only the rules that you name. Reviewers, branches and tags are replaced whole; groups are
added, so that only --clear groups can leave one ungated."""

from __future__ import annotations

import argparse

from onelane import settings
from onelane.cli import options, tickets
from onelane.client import origin
from onelane.durations import format_duration
from onelane.errors import InputError, NotFoundError
from onelane.groups.environment import Environment
from onelane.store.base import Store
from onelane.text import printable, say, suggestion

EXAMPLE = """
onelane environment set production --reviewer release-lead --no-self-review --branch main --group deploy
onelane environment show
"""
_LISTS = ("reviewers", "branches", "tags", "groups")
_RULES = (*_LISTS, "prevent_self_review", "wait", "approval_expiry")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["set", "show", "delete"])
    parser.add_argument("name", nargs="?", metavar="NAME", help="without one, 'show' lists them all")
    options.add_store(parser)
    parser.add_argument("--json", action="store_true", help="print a list of environments")
    add = parser.add_argument_group("rules, for 'set'").add_argument
    add("--reviewer", dest="reviewers", action="append", metavar="ACTOR", help="one of them must approve; repeatable")
    add("--no-self-review", dest="prevent_self_review", action="store_const", const=True, help="not the one who asks")
    add("--self-review", dest="prevent_self_review", action="store_const", const=False, help="allow that (the default)")
    add("--wait", type=options.duration, metavar="TIME", help="a wait timer")
    add("--expire", dest="approval_expiry", type=options.duration, metavar="TIME", help="an unanswered approval (30d)")
    add("--branch", dest="branches", action="append", metavar="PATTERN", help="a branch that may deploy; repeatable")
    add("--tag", dest="tags", action="append", metavar="PATTERN", help="a tag that may deploy; repeatable")
    add("-g", "--group", dest="groups", action="append", metavar="GROUP", help="gate every ticket of it; repeatable")
    add("--clear", action="append", default=[], choices=_LISTS, help="empty a list")


def main(arguments: argparse.Namespace) -> int:
    rules: dict[str, object] = {name: [] for name in arguments.clear} | {
        rule: value for rule in _RULES if (value := getattr(arguments, rule)) is not None
    }
    if arguments.name is None and arguments.action != "show":
        raise InputError(f"'environment {arguments.action}' needs the environment's name")
    if rules and arguments.action != "set":
        raise InputError(f"rules go with 'environment set', not '{arguments.action}'")
    if any("," in reviewer for reviewer in arguments.reviewers or ()):
        raise InputError("a reviewer's name has no comma; repeat --reviewer for each")
    with options.open_store(arguments) as store:
        if arguments.action == "show":
            _show(_find(store, settings.configured_repo(arguments.repo), arguments.name), as_json=arguments.json)
            return 0
        repo = origin.resolve_repo(store, arguments.repo)
        if arguments.action == "delete":
            store.delete_environment(repo, _find(store, repo, arguments.name)[0].name)
            say(f"environment '{arguments.name}' in {repo} is deleted")
            return 0
        for group in arguments.groups or ():
            origin.resolve_repo(store, arguments.repo, group)  # A gate bound in the wrong repo would guard nothing.
            if not store.repos_with(group):
                say(f"group '{group}' has never been used; if that is a typing mistake, the real one is not gated")
        existing = [each for each in store.environments(repo) if each.name.casefold() == arguments.name.casefold()]
        environment = existing[0] if existing else Environment(repo=repo, name=arguments.name)
        if arguments.groups and "groups" not in arguments.clear:
            rules["groups"] = [*dict.fromkeys([*environment.groups, *arguments.groups])]
        environment = environment.replace(**rules)
        store.put_environment(environment)
    _show([environment], as_json=arguments.json)
    return 0


def _find(store: Store, repo: str | None, name: str | None) -> list[Environment]:
    environments = store.environments(repo)
    found = [each for each in environments if name is None or each.name.casefold() == name.casefold()]
    if name is not None and not found:
        hint = suggestion(name, [each.name for each in environments]) or "; see 'onelane environment show'"
        raise NotFoundError(f"no environment '{name}'{f' in {repo}' if repo else ''}{hint}")
    return found


def _show(environments: list[Environment], *, as_json: bool) -> None:
    if as_json:
        tickets.print_json([environment.to_json() for environment in environments])
        return
    for each in environments:
        refs = [*(f"branch {pattern}" for pattern in each.branches), *(f"tag {pattern}" for pattern in each.tags)]
        review = f"within {format_duration(each.approval_expiry)}" + ", no self-review" * each.prevent_self_review
        lines = [
            f"{each.name} in {each.repo}",
            f"  reviewers   {', '.join(each.reviewers)} ({review})" if each.reviewers else "  reviewers   none",
            f"  wait timer  {format_duration(each.wait) if each.wait else 'none'}",
            f"  refs        {', '.join(refs) or 'any'}",
            f"  bound to    {', '.join(each.groups) or 'no group'}",
        ]
        print("\n".join(map(printable, lines)))
    if not environments:
        print("no environments")
