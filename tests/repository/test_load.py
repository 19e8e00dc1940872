import subprocess

import pytest

from onelane.repository.git import Git, GitError
from onelane.repository.load import find_root, load_commit, load_folder
from tests.support import SHARED, needs_shared

CI = ".github/workflows/ci.yml"
VALID = "name: One\non: push\njobs: {a: {}}\n"


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


def commit(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Change")
    return Git(folder).commit()


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "shop"
    git(tmp_path, "init", "-b", "trunk", "shop")
    others = {
        ".github/workflows/notes.md": "x",
        ".github/workflows/old/x.yml": "x",
        ".github/onelane.toml": "vars.A = 1",
    }
    commit(folder, {CI: VALID, ".github/workflows/huge.yaml": "#" * 2**21, **others})
    return folder


def test_a_folder_and_a_commit_load_alike(shop):
    for loaded in (load_folder(find_root(shop / CI)), load_commit(Git(shop / ".github"), "HEAD")):
        assert ([*loaded.workflows], loaded.repo) == ([CI], "local/shop")
        assert [error.problem for error in loaded.errors.values()] == ["the file is larger than the limit of 1 MB"]
        assert (loaded.settings.vars, loaded.settings.default_branch) == ({"A": "1"}, "trunk")


def test_a_bare_repository_is_read_at_a_commit_from_inside_a_hook(shop, tmp_path, monkeypatch):
    first = Git(shop).commit()
    second = commit(shop, {CI: VALID.replace("One", "Two"), "é x.txt": ""})
    git(tmp_path, "clone", "--bare", "shop", "shop.git")
    git(tmp_path / "shop.git", "remote", "remove", "origin")
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    bare = Git(tmp_path / "shop.git")
    assert [load_commit(bare, each).find("ci.yml").name for each in (first, second)] == ["One", "Two"]
    assert (bare.is_bare(), bare.repo_name(), bare.default_branch()) == (True, "local/shop", "trunk")
    assert (bare.changed_paths(first, second), bare.changed_paths("0" * 40, second)) == ([CI, "é x.txt"], None)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://user:secret@example.com/acme/shop.git/", "acme/shop"),
        ("git@example.com:acme/shop.git", "acme/shop"),
        ("ssh://git@example.com:22/acme/shop", "acme/shop"),
        ("/srv/git/site.git", "local/site"),
        ("file:///srv/site/.git", "local/site"),
        ("C:\\repos\\site", "local/site"),
    ],
)
def test_the_repo_is_named_after_its_remote(shop, url, name):
    git(shop, "remote", "add", "origin", url)
    assert Git(shop).repo_name() == name


def test_a_linked_working_tree_shares_the_name_and_the_default_branch(shop, tmp_path):
    git(shop, "branch", "main")
    git(shop, "worktree", "add", "../other")
    assert (Git(tmp_path / "other").repo_name(), Git(tmp_path / "other").default_branch()) == ("local/shop", "main")


@pytest.mark.parametrize("revision", ["nothing", "--output=x"])
def test_a_missing_commit_is_one_line(shop, revision):
    with pytest.raises(GitError, match=f"has no commit '{revision}'$"):
        load_commit(Git(shop), revision)


@needs_shared
def test_every_repaired_case_loads():
    for folder in (SHARED / "cases").glob("*/good"):
        loaded = load_folder(folder)
        assert (loaded.errors, bool(loaded.workflows)) == ({}, True)
