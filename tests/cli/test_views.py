import subprocess

import pytest

from onelane.cli.main import SUMMARIES, dispatch
from onelane.durations import format_duration, parse_duration
from onelane.errors import InputError
from tests.support import onelane, program
from tests.support.runs import tickets

HOSTILE = "\x1b]0;x\x07\x9b2J\r\n\u202e[red]"


def test_status_shows_holder_and_queue_in_every_repo(runs):
    holder = runs.start("a", "--repo", "acme/shop").started()
    waiter = runs.start("b", "--repo", "acme/shop").waiting()
    other = runs.start("c", "--repo", "acme/blog").started()
    listed = tickets(command="status")
    assert [(each["id"], each["state"], each["place"]) for each in listed] == [
        (holder.id, "running", None),
        (waiter.id, "pending", 1),
        (other.id, "running", None),
    ]
    assert listed[0].keys() >= {
        "id",
        "repo",
        "group",
        "state",
        "reason",
        "fence",
        "exit_code",
        "labels",
        "store",
        "age",
    }
    table = onelane("status", "--repo", "ACME/shop").stdout
    assert [line.split()[:3] for line in table.splitlines()[-2:]] == [
        ["holds", holder.id, "running"],
        ["1", waiter.id, "pending"],
    ]
    assert other.id not in table


def test_history_filters_draws_and_keeps_no_arguments():
    for group, script in (("a", "true s3cret"), ("a", "false"), ("b", "true")):
        onelane("run", "-g", group, "--label", "digest=sha256:ab", "--", "sh", "-c", script)
    first, second, third = (ticket["id"] for ticket in tickets())
    for options, expected in (
        (["A"], [first, second]),
        (["--state", "succeeded"], [first, third]),
        (["--limit", 1], [third]),
        (["--since", "1h"], [first, second, third]),
        (["--until", "2001-01-01"], []),
        (["--ticket", second], [second]),
    ):
        assert [ticket["id"] for ticket in tickets(*options)] == expected
    assert "■" in onelane("history").stdout
    full = onelane("history", "--full").stdout
    assert all(word in full for word in ("digest=sha256:ab", "fence", "actor", "exit status 1"))
    assert "s3cret" not in full + str(tickets())


def test_names_and_labels_stay_text(runs):
    options = "--repo", HOSTILE, "--label", f"{HOSTILE}={HOSTILE}"
    runs.start("a", *options, "--request-id", HOSTILE, group=HOSTILE).started()
    waiter = runs.start("b", *options, group=HOSTILE).waiting()
    shown = [waiter.stderr]
    for command in (["hold", HOSTILE, "--reason", HOSTILE], ["mark", HOSTILE], ["environment", "set", HOSTILE]):
        done = onelane(*command, "--repo", HOSTILE)
        shown.append(done.stdout + done.stderr)
    shown += [onelane(*command).stdout for command in (["status"], ["history"], ["history", HOSTILE, "--full"])]
    for text in shown:
        assert "[red]" in text
        assert text.replace("\n", "").isprintable()


def test_colour_follows_the_terminal_and_no_color(monkeypatch):
    onelane("run", "-g", "a", "--", "true")
    assert "\x1b" not in onelane("history").stdout
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32m" in onelane("history").stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in onelane("history").stdout


@pytest.mark.parametrize("command", [["cancel"], ["abandon"], ["approve"], ["history", "--ticket"]])
def test_an_unknown_ticket_is_an_error(command):
    onelane("run", "-g", "a", "true")
    done = onelane(*command, "nothing")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "no ticket nothing" in done.stderr


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_help_has_an_example(name, capsys):
    with pytest.raises(SystemExit):
        dispatch([name, "--help"])
    assert f"onelane {name}" in capsys.readouterr().out.partition("example:")[2]


def test_a_misspelt_command():
    assert "did you mean 'status'" in onelane("statsu").stderr


@pytest.mark.parametrize(
    ("words", "offered"),
    [("hi", "history"), ("run --can", "--cancel-in-progress"), ("environment d", "delete"), ("run -- ls --can", "")],
)
def test_bash_completion(words, offered):
    script = f'eval "$(onelane completion bash)"; COMP_WORDS=(onelane {words}); COMP_CWORD={len(words.split())}'
    assert subprocess.check_output(["bash", "-c", f"{script}; _onelane; echo $COMPREPLY"], text=True).strip() == offered


def test_zsh_and_fish_completion():
    zsh = 'autoload -U compinit; compinit -D -u; eval "$(onelane completion zsh)"; echo $_comps[onelane]'
    assert "_onelane" in subprocess.check_output([program("zsh"), "-fc", zsh], text=True)
    fish = "onelane completion fish | source; complete -C 'onelane run --can'"
    assert subprocess.check_output([program("fish"), "-Nc", fish], text=True).startswith("--cancel-in-progress")


@pytest.mark.parametrize(
    ("text", "seconds", "shown"), [("90", 90, "1m30s"), ("1H 30m", 5400, "1h30m"), (".5", 0.5, "0.5s")]
)
def test_durations(text, seconds, shown):
    assert (parse_duration(text), format_duration(seconds)) == (seconds, shown)


@pytest.mark.parametrize("text", ["", "-1s", "1x", "nan", "1m30", "99999d"])
def test_not_durations(text):
    with pytest.raises(InputError):
        parse_duration(text)
