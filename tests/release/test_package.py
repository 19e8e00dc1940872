"""The package as a user gets it."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, onelane


def test_the_wheel_has_every_file_of_the_source(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert {str(path.relative_to(ROOT / "src")) for path in files} <= packed


@pytest.mark.parametrize(
    ("absent", "command", "extra"),
    [
        ("psycopg", ["run", "--store", "postgresql://127.0.0.1/none", "-g", "a", "true"], "postgres"),
        ("fastapi", ["serve"], "server"),
    ],
)
def test_a_missing_extra_gets_one_line(tmp_path, absent, command, extra):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules['{absent}'] = None")
    done = onelane(*command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.stderr.count("\n") == 1
    assert f"pip install '.[{extra}]'" in done.stderr


def test_our_own_workflows_pass_check():
    done = onelane("check", "--notes", "--format", "json", ROOT)
    assert (done.returncode, '"findings": []' in done.stdout) == (0, True)
