"""The simple commands of a script, without their wrappers. It reads enough shell to tell a command from a message."""

from __future__ import annotations

import re

_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?[ \t]*+['\"]?(\w++)['\"]?([^\n]*+)(?:\n(?![ \t]*+\1$)[^\n]*+)*+", re.MULTILINE)
_TOKEN = re.compile(
    r"""\#[^\n]*+|([\n;|&()`])|((?:\$\{\{.{0,2000}?\}\}|«[^»]*+»|"(?:[^"\\]|\\.)*+"|'[^']*+'|[^\s;|&()`])++)""",
    re.DOTALL,
)
_WRAPPERS = frozenset((
    "!", "{", "if", "then", "else", "elif", "do", "while", "until", "time", "sudo", "env", "exec", "command", "nohup",
    "xargs", "timeout", "retry", "bash", "sh", "source", ".", "pwsh", "python", "python3", "node", "tsx", "ts-node",
    "ruby", "php", "npx", "bunx", "uvx", "pipx",
))  # fmt: skip
_RUNNERS = frozenset(["uv", "poetry", "pipenv", "pdm", "hatch", "pixi", "bundle", "pnpm", "yarn", "npm"])
_ASSIGNMENT_OR_DURATION = re.compile(r"\w+=|[0-9.]+[smh]?$")


def commands(script: str) -> list[list[str]]:
    """Return each command's words, unquoted, with the program first."""
    found: list[list[str]] = [[]]
    for separator, word in _TOKEN.findall(_HERE_DOCUMENT.sub(r"\2", script.replace("\\\n", " "))):
        if separator:
            found.append([])
        elif word:
            found[-1].append(word if "${{" in word else word.replace('"', "").replace("'", ""))
    return [bare for words in found if (bare := unwrapped(words))]


def program(words: list[str]) -> str:
    """The program's own name, without folder or version."""
    return words[0].rpartition("/")[2].partition("@")[0]


def operands(words: list[str]) -> list[str]:
    return [word for word in words[1:] if not word.startswith(("-", "+"))]


def unwrapped(words: list[str]) -> list[str]:
    start = 0
    while start < len(words):
        word, following = words[start], words[start + 1 : start + 2]
        if word in _RUNNERS and following in (["exec"], ["dlx"], ["run"]) and not _names_a_task(word, following):
            start += 2
        elif word in _WRAPPERS or word.startswith("-") or _ASSIGNMENT_OR_DURATION.match(word):
            start += 1
        else:
            break
    return words[start:]


def _names_a_task(runner: str, following: list[str]) -> bool:
    return following == ["run"] and runner in ("npm", "pnpm", "yarn")
