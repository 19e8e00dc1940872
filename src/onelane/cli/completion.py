"""Print a completion script for bash, zsh or fish. It is made from the commands' own options."""

from __future__ import annotations

import argparse
import shlex

from onelane.cli.main import SUMMARIES, load

EXAMPLE = """
eval "$(onelane completion bash)"        # in ~/.bashrc
eval "$(onelane completion zsh)"         # in ~/.zshrc, after compinit
onelane completion fish > ~/.config/fish/completions/onelane.fish
"""

_BASH = """\
_onelane() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} words= index
    COMPREPLY=()
    for ((index = 2; index < COMP_CWORD; index++)); do
        [[ ${COMP_WORDS[index]} == -- ]] && return
    done
    if ((COMP_CWORD == 1)); then
        words=%s
    else
        case "${COMP_WORDS[1]} $previous $word" in
%s
        esac
    fi
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _onelane onelane"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])


def main(arguments: argparse.Namespace) -> int:
    commands = {name: [a for a in load(name)[1]._actions if a.help != argparse.SUPPRESS] for name in SUMMARIES}
    if arguments.shell == "zsh":
        print("autoload -U +X bashcompinit && bashcompinit")
    print(_fish(commands) if arguments.shell == "fish" else _bash(commands))
    return 0


def _bash(commands: dict[str, list[argparse.Action]]) -> str:
    cases = []
    for name, actions in commands.items():
        for action in actions:
            if action.option_strings and action.choices:
                cases.append((f'"{name} {action.option_strings[-1]} "*', [*action.choices]))
        cases.append((f'"{name} "*" -"*', [option for action in actions for option in action.option_strings]))
        if words := [word for action in actions if not action.option_strings for word in action.choices or ()]:
            first = next(action for action in actions if not action.option_strings)
            cases.append((f'"{name} {name} "*' if first.choices else f'"{name} "*', words))
    arms = "\n".join(f"            {pattern}) words={shlex.quote(' '.join(words))} ;;" for pattern, words in cases)
    return _BASH % (shlex.quote(" ".join(commands)), arms)


def _fish(commands: dict[str, list[argparse.Action]]) -> str:
    lines = []
    for name, actions in commands.items():
        lines.append(["-f", "-n", "__fish_use_subcommand", "-a", name, "-d", SUMMARIES[name]])
        for action in actions:
            line = ["-n", f"__fish_seen_subcommand_from {name}", "-d", action.help or ""]
            for option in action.option_strings:
                line += ["-l" if option.startswith("--") else "-s", option.lstrip("-")]
            if action.choices:
                line += ["-x", "-a", " ".join(action.choices)]
            elif action.option_strings and action.nargs != 0:
                line.append("-r")
            if action.option_strings or action.choices:
                lines.append(line)
    return "\n".join(shlex.join(["complete", "-c", "onelane", *line]) for line in lines)
