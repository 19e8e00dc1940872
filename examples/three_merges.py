"""Three merges land while a deploy is running. This plays them for real, in a temporary repository and store."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
from pathlib import Path

WORKFLOW = Path(__file__).parent / ".github/workflows/serial-deploys.yml"
ONELANE = [sys.executable, "-m", "onelane"]
PATIENCE = 60
printing = threading.Lock()


def show(text):
    with printing:
        print(text, flush=True)


class Shop:
    """A repository whose deploys last until `finish_deploys`."""

    def __init__(self, folder):
        self.root, self._gate = folder / "shop", folder / "gate"
        (self.root / ".github/workflows").mkdir(parents=True)
        shutil.copy(WORKFLOW, self.root / ".github/workflows")
        (folder / "work").write_text(f"sleep 0.5; until [ -e '{self._gate}' ]; do sleep 0.05; done")
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "ONELANE_"))
        }
        self.variables |= {
            "ONELANE_STORE": str(folder / "store.db"),
            "ONELANE_REPO": "local/shop",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "WORK": f"sh {folder / 'work'}",
        }
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", ".")

    def git(self, *arguments):
        author = ["-c", "user.name=example", "-c", "user.email=example@example.invalid"]
        subprocess.run(["git", *author, *arguments], cwd=self.root, env=self.variables, check=True)

    def finish_deploys(self):
        self._gate.touch()


class Merge:
    """A commit on main, and the `onelane workflow` that a push of it would start."""

    def __init__(self, shop, number, subject):
        shop.git("commit", "--quiet", "--allow-empty", "--message", subject)
        self._margin = f"  merge {number} | "
        self._output, self._ended, self._news = "", False, threading.Condition()
        self._process = subprocess.Popen(
            [*ONELANE, "workflow", WORKFLOW.name],
            cwd=shop.root,
            env=shop.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        threading.Thread(target=self._relay, daemon=True).start()

    def _relay(self):
        width = max(shutil.get_terminal_size((120, 0)).columns, 60)
        wrapper = textwrap.TextWrapper(width, self._margin, self._margin + "    ", break_on_hyphens=False)
        for line in self._process.stdout:
            show(wrapper.fill(line))
            with self._news:
                self._output += line
                self._news.notify_all()
        with self._news:
            self._ended = True
            self._news.notify_all()

    def says(self, text):
        with self._news:
            self._news.wait_for(lambda: text in self._output or self._ended, PATIENCE)
        if text not in self._output:
            sys.exit(f"the run never said '{text}'")

    def ends_with(self, status):
        with self._news:
            self._news.wait_for(lambda: self._ended, PATIENCE)
        if self._process.wait(PATIENCE) != status:
            sys.exit(f"the run ended with status {self._process.returncode}, not {status}")


def play(shop):
    show(f"{WORKFLOW.name} says `concurrency: production`. Each merge runs: onelane workflow {WORKFLOW.name}")

    show("\n1. The first merge lands. The group is free, so its deploy starts.")
    first = Merge(shop, 1, "Add a basket")
    first.says("deploying")

    show("\n2. A second merge lands during that deploy, and waits.")
    middle = Merge(shop, 2, "Fix the prices")
    middle.says("waiting for")

    show("\n3. A third merge lands. It contains the second, so it takes that one's place in the queue.")
    newest = Merge(shop, 3, "Add free shipping")
    newest.says("waiting for")
    middle.ends_with(111)

    show("\n4. The first deploy finishes undisturbed, and only then does the newest start.")
    shop.finish_deploys()
    first.ends_with(0)
    newest.ends_with(0)

    show("\n5. The store remembers it all: onelane history\n")
    subprocess.run([*ONELANE, "history"], env=shop.variables, check=True)


def main():
    with tempfile.TemporaryDirectory(prefix="onelane-example-") as folder:
        shop = Shop(Path(folder))
        try:
            play(shop)
        finally:
            shop.finish_deploys()


if __name__ == "__main__":
    main()
