"""Small repositories of workflows, written in a test."""

import textwrap

from onelane.workflow.project import Project
from onelane.workflow.settings import Settings


def project(settings="", repo="acme/shop", **workflows):
    """Each keyword is a workflow's file name, without `.yml`."""
    files = {
        f".github/workflows/{name}.yml": textwrap.dedent(text).lstrip("\n").encode() for name, text in workflows.items()
    }
    return Project(files, Settings(settings.encode()), repo)


def workflow(text):
    return project(ci=text).find("ci.yml")
