"""The labels, comments and inputs that make a difference to a workflow."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.occasion import Spec
    from onelane.workflow.model import Workflow
    from onelane.workflow.triggers import Input

VARIANTS_MAX = 3
_THINGS = ("service", "app", "application", "package", "component", "environment", "pr", "number")
_ORDINARY_LABEL = "good first issue"


def activities(workflow: Workflow, action: str, what: str) -> Iterator[tuple[str, str, Spec]]:
    """Yield the words, traits and further keys of each way in which an activity can happen."""
    if action == "synchronize":
        yield f"a push to {what}", "moves repeats", {}
    elif action == "closed" and what.startswith("pull"):
        yield f"the merge of {what}", "closes", {"merged": True}
        yield f"the closing of {what}", "closes", {}
    elif action in ("labeled", "unlabeled"):
        verb = "added to" if action == "labeled" else "taken off"
        labels = literals(workflow, "label.name")
        if "label.name" in workflow.source.text and not labels:
            yield f"a label {verb} {what}", "", {}
        for label in labels:
            traits = "closes" if action == "unlabeled" else ""
            yield f"the label '{label}' {verb} {what}", traits, {"payload": {"label": {"name": label}}}
        yield f"an unrelated label {verb} {what}", "", {"payload": {"label": {"name": _ORDINARY_LABEL}}}
    elif action == "edited":
        changes = {"body": {"from": ""}, "title": None, "base": None}
        yield f"an edit to the description of {what}", "", {"payload": {"changes": changes}}
    elif action in ("opened", "reopened", "closed"):
        yield f"the {action.replace('ed', 'ing')} of {what}", "closes" if action == "closed" else "", {}
    else:
        yield f"the event '{action}' on {what}", "closes" if action == "converted_to_draft" else "", {}


def literals(workflow: Workflow, reference: str, prefix: str = "") -> list[str]:
    """The texts that the workflow compares a value with: those are the values that make a difference to it."""
    pieces = workflow.source.text.split(reference)[1:]
    found = (re.match(r"\s*(?:[=!]=|,)\s*'([^'\n]{1,100})'", piece) for piece in pieces)
    texts = (match[1].removeprefix(prefix) for match in found if match and match[1].startswith(prefix))
    return [text for text in dict.fromkeys(texts) if text][:VARIANTS_MAX]


def dispatched_thing(workflow: Workflow) -> str | None:
    """The field of a repository_dispatch that says which thing to work on, if the workflow reads one."""
    fields = re.findall(r"client_payload(?:\.[\w-]+)+", workflow.source.text)
    return next(
        (each for each in fields if re.split(r"[._-]", each.lower().removesuffix("_name"))[-1] in _THINGS), None
    )


def payloads(workflow: Workflow) -> Iterator[tuple[str, Spec]]:
    """Yield the words and payload of a dispatch for each of two things."""
    if field := dispatched_thing(workflow):
        *outer, name = field.split(".")
        for value in "12":
            payload: Spec = {name: value}
            for key in reversed(outer):
                payload = {key: payload}
            yield f"{name} {value}", payload


def must_be_given(declared: Input) -> bool:
    return declared.type == "choice" or (declared.required and (declared.default is None or not declared.default.raw))


def input_values(workflow: Workflow, declared: Input) -> list[str]:
    """The usual value of an input, and then others. One that holds JSON cannot be made up, and stays unknown."""
    default = declared.default.literal("'default'") if declared.default and not declared.default.is_dynamic else ""
    if declared.type == "boolean":
        return ["true", "false"] if default.lower() == "true" else ["false", "true"]
    if declared.type == "choice":
        options = [*declared.options[:2], *declared.options[-1:]]
        return [*dict.fromkeys([default, *options] if default in declared.options else options)]
    if declared.type != "number" and f"inputs.{declared.name})" in workflow.source.text and _parses(workflow, declared):
        return []
    samples = (
        ["staging", "production"] if declared.type == "environment" or "env" in declared.name.lower() else ["1", "2"]
    )
    samples = ["1", "2"] if declared.type == "number" else [*literals(workflow, f"inputs.{declared.name}"), *samples]
    return [*dict.fromkeys(samples if declared.required and not default else [default, *samples])][:2]


def _parses(workflow: Workflow, declared: Input) -> bool:
    text, name = workflow.source.text.lower(), declared.name.lower()
    return f"fromjson(inputs.{name})" in text or f"fromjson(github.event.inputs.{name})" in text
