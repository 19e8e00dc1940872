"""The OpenAPI description as a page, with no script and nothing from outside."""

import json
from typing import Any

from fastapi import APIRouter, Request, Response

from onelane.server.pages import render

router = APIRouter()


def _kinds(schema: dict[str, Any]) -> list[tuple[str, str | None]]:
    """Return a schema's alternatives in words, each with the model that it refers to."""
    if "anyOf" in schema:
        return [kind for option in schema["anyOf"] for kind in _kinds(option)]
    if "$ref" in schema:
        model = schema["$ref"].rpartition("/")[2]
        return [(model, model)]
    if "items" in schema:
        return [(f"list of {words}", model) for words, model in _kinds(schema["items"])]
    return [(schema.get("type", "any"), None)]


def _notes(schema: dict[str, Any]) -> str:
    notes = [schema.get("description", "")]
    if "minimum" in schema and "maximum" in schema:
        notes.append(f"From {schema['minimum']:.16g} to {schema['maximum']:.16g}.")
    if "examples" in schema:
        notes.append(f"Known words: {', '.join(schema['examples'])}.")
    if schema.get("default") is not None:
        notes.append(f"Default: {json.dumps(schema['default'])}.")
    return " ".join(notes)


@router.get("/docs")
def reference(request: Request) -> Response:
    description = request.app.openapi()
    sections: dict[str, list[tuple[str, str, dict[str, Any]]]] = {}
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            sections.setdefault(operation["tags"][0], []).append((method.upper(), path, operation))
    return render("reference", description=description, sections=sections, kinds=_kinds, notes=_notes)
