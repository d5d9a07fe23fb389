"""What `make test` does about system packages, with stand-ins for dpkg and apt."""

import os

import pytest
from support import ROOT, need_library, need_program, run, write_script

PROGRAMS = {
    "dpkg-query": 'cat "status/$4" 2>/dev/null',
    "apt-get": '[ "$1" = install ] && [ "$4" != unknown ] && printf "installed " > "status/$4"',
    "id": 'echo "$TEST_UID"',
}


@pytest.mark.parametrize(("uid", "left"), [("0", "unknown"), ("1000", "unknown absent removed")])
def test_what_cannot_be_installed_is_named_and_is_no_failure(tmp_path, uid, left):
    for name, body in PROGRAMS.items():
        write_script(tmp_path, f"#!/bin/sh\n{body}\n", name).chmod(0o755)
    (tmp_path / "status").mkdir()
    (tmp_path / "status/present").write_text("installed ")
    (tmp_path / "status/removed").write_text("not-installed ")
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TEST_UID": uid}
    script = ROOT / "scripts/install-packages"
    result = run(script, "present", "unknown", "absent", "removed", cwd=tmp_path, env=variables)
    assert result.stderr.endswith(f"apt-get install {left}\n")
    assert run(script, "present", cwd=tmp_path, env=variables).stderr == ""


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_test_that_lacks_a_package_names_it(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome.Exception, match="apt-get install libabsent1"):
        need_library("laptime-absent", "libabsent1")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(outcome.Exception, match="apt-get install graphviz"):
        need_program("dot")
