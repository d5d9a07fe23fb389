"""The parts of src/ depend on each other only as src/CMakeLists.txt says."""

import re

from support import ROOT

SOURCE = ROOT / "src"
# The ends of the chain, which CMake builds as targets of their own.
ENDS = {
    "agent": ["contract"],
    "cli": ["recorder", "export"],
    "cpython": ["library", "export"],
    "inject": ["library"],
}


def allowed_parts():
    lines = re.findall(r"^laptime_part\((\w+)(.*)\)", (SOURCE / "CMakeLists.txt").read_text(), re.M)
    direct = {part: re.findall(r"laptime_(\w+)", rest) for part, rest in lines} | ENDS
    allowed = {}
    for part, used in direct.items():  # a part that came later would be a KeyError
        allowed[part] = {part}.union(*(allowed[other] for other in used))
    return allowed


def test_includes_point_one_way():
    allowed = allowed_parts()
    assert set(allowed) == {path.name for path in SOURCE.iterdir() if path.is_dir()}
    wrong = [
        f"{path.relative_to(SOURCE)} includes {part}/"
        for path in SOURCE.rglob("*.[ch]")
        for part in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        if part not in allowed[path.relative_to(SOURCE).parts[0]]
    ]
    assert wrong == []


def test_only_the_extension_includes_python():
    users = [path for path in SOURCE.rglob("*.[ch]") if "<Python.h>" in path.read_text()]
    assert {path.relative_to(SOURCE).parts[0] for path in users} == {"cpython"}
