"""laptime view. What happens in the browser is in page_cases.py."""

import pytest
from cases import cases_in, run_case, server
from made_up import Run
from support import LAPTIME, eventually, need_module, need_program, run, shared_file, write_script


@pytest.fixture(scope="module")
def cases():
    need_module("playwright", "ipykernel")
    need_program("chromium")
    with server("page_cases.py") as process:
        yield process


@pytest.mark.parametrize("name", cases_in("page_cases.py"))
def test_case(cases, name):
    if "gpu" in name:
        shared_file("gpu-traces")
    run_case(cases, name)


def test_where_it_goes_and_what_opens_it(tmp_path):
    made = Run()
    for _ in made.steps(3):
        made.spend(1)
    source = made.save(tmp_path / "first.lap")
    opener = write_script(tmp_path, f'#!/bin/sh\necho "$1" >> {tmp_path}/opened', "opener")
    opener.chmod(0o755)
    headless = {"BROWSER": "", "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    result = run(LAPTIME, "view", source, env=headless)
    assert (result.stdout, result.stderr) == (f"{tmp_path}/first.html\n", "")
    run(LAPTIME, "view", source, "--no-open", env={"BROWSER": str(opener)})
    run(LAPTIME, "view", source, "-o", tmp_path / "b.html", env={"BROWSER": str(opener)})
    opened = tmp_path / "opened"
    assert eventually(lambda: opened.exists() and opened.read_text()) == f"{tmp_path}/b.html\n"
    assert "could not write" in run(LAPTIME, "view", source, "-o", "/no/such.html", status=2).stderr
    words = (LAPTIME, "export", source, "-o", tmp_path / "c.html", "--steps", "0:1")
    assert "of the whole run" in run(*words, status=2).stderr
