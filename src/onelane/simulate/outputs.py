"""A simulated job's outputs."""

from __future__ import annotations

from onelane.workflow.expressions.values import Partial, is_known, to_text, unknown
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from onelane.workflow.progress import Leg

_STEP_CONTEXTS = {name: Partial(name, {}) for name in ("steps", "env", "job", "runner", "secrets")}


def outputs_of(leg: Leg, given: dict[str, str]) -> dict[str, Any]:
    """The given outputs, over those that the job declares. A value that comes from a step is unknown."""
    label = f"needs.{leg.job.id}.outputs"
    if leg.job.uses:
        return Partial(label, given)
    outputs = {}
    block = leg.job.get("outputs") if leg.job.dependents or leg.frame.caller else None
    if block and isinstance(block.raw, dict):
        contexts = {**leg.contexts, **_STEP_CONTEXTS}
        for name, node in block.mapping("'outputs'").items():
            try:
                value = node.evaluate(contexts)
            except SourceError:
                value = unknown("error")
            outputs[name.lower()] = to_text(value) if is_known(value) else unknown(f"{label}.{name}".lower())
    return {**outputs, **{name.lower(): value for name, value in given.items()}}
