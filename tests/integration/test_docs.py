"""The manual: its tutorial runs, its links lead somewhere, and its commands have those options."""

import os
import re
import shlex

import pytest
from support import LAPTIME, ROOT, need_module, need_program, report, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_tutorial(tmp_path):
    need_module("torch")
    variables = {"PATH": f"{LAPTIME.parent}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    for _, use, text in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if use.startswith("file="):
            (tmp_path / use.removeprefix("file=")).write_text(text)
        elif use == "run":
            last = run("sh", "-ec", text, cwd=tmp_path, env=variables)
    findings = report(tmp_path / "before.lap")["findings"]
    assert (50, "save_history") in [(each["period"], each["function"]) for each in findings]
    assert (tmp_path / "before.html").exists()
    assert last.stderr.startswith("train: 20 steps")


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-").lower() for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_examples(page):
    text = page.read_text()
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"
    for language, _, block in BLOCK.findall(text):
        if language == "python":
            compile(block, page.name, "exec")
        for line in block.splitlines() if language == "sh" else ():
            words = shlex.split(line, comments=True)
            if words[:1] == ["laptime"]:
                known = run(LAPTIME, words[1], "--help").stdout + " -m "
                ends = [i for i, word in enumerate(words) if word in ("--", "|") or ".py" in word]
                for word in words[2 : min(ends, default=len(words))]:
                    assert not word.startswith("-") or word.partition("=")[0] in known, line


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_each_verbs_help_has_an_example():
    verbs = re.findall(r"^  (\w+)  ", run(LAPTIME, "--help").stdout, re.MULTILINE)
    assert {"run", "manual"} < set(verbs)
    for verb in verbs:
        assert re.search(rf"\nexample: .*laptime {verb}\b", run(LAPTIME, verb, "--help").stdout)


def test_the_man_page():
    need_program("groff")
    source = run(LAPTIME, "manual", "man").stdout
    result = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", input=source)
    assert result.stderr == ""
    assert "--fail-above 5%" in result.stdout
    assert "_recorder" not in result.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("re", "report record"), ("run --gp", "--gpu --gpu-steps"), ("run t", "")],
)
def test_completion(typed, offered):
    need_program("bash")
    script = f"COMP_WORDS=(laptime {typed}); COMP_CWORD={typed.count(' ') + 1}; _laptime"
    script = run(LAPTIME, "manual", "bash").stdout + script + '; echo "${COMPREPLY[*]}"'
    assert run("bash", "-c", script).stdout.strip() == offered
