import os
import re
import subprocess
import sys

from tests.support import ROOT
from tests.support.postgres import shared, sql

PAGE = (ROOT / "docs/fences.md").read_text()


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]


def test_the_console_session(tmp_path):
    lines = block("console").splitlines()
    script = "\n".join(["exec 2>&1", *(line[2:] for line in lines if line.startswith("$ "))])
    expected = "".join(f"{line}\n" for line in lines if not line.startswith("$ "))
    screen = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)
    assert re.fullmatch(".*".join(map(re.escape, expected.split("..."))), screen), screen


def test_the_python_example():
    url = shared().fresh_database()
    subprocess.run([sys.executable, "-c", block("python")], env=os.environ | {"DATABASE_URL": url}, check=True)
    assert sql(url, "SELECT target, group_name FROM onelane_fences") == [("orders", "migrate")]
    assert sql(url, "SELECT * FROM orders") == []
