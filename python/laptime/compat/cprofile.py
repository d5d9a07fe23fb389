"""A faster stand-in for cProfile: `import laptime.compat.cprofile as cProfile`."""

from __future__ import annotations

import marshal
import os
import sys
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

from .. import _core

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from typing_extensions import Self

__all__ = ["Profile", "run", "runctx"]

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Label = tuple[str, int, str]
_Sort = Any  # whatever pstats sorts by, or a tuple of those
_Path = str | os.PathLike[str]


class _Subentry(NamedTuple):
    code: CodeType | str
    callcount: int
    reccallcount: int
    totaltime: float
    inlinetime: float


class _Entry(NamedTuple):
    code: CodeType | str
    callcount: int
    reccallcount: int
    totaltime: float
    inlinetime: float
    calls: list[_Subentry] | None


def label(code: CodeType | str) -> _Label:
    if isinstance(code, str):
        return "~", 0, code.replace("laptime._core.CallCounter", "_lsprof.Profiler")
    return code.co_filename, code.co_firstlineno, code.co_name


def _sum(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=True))


class Profile(_core.CallCounter):
    """Counts and times every call, as cProfile.Profile does.

    If another profiler takes the hook meanwhile, asking for the results is a RuntimeError.

    Its call counts and callers equal cProfile's. But functions with the same file, line and name,
    such as the __new__ of two named tuples, are summed, where cProfile keeps only one of them.

    From Python 3.12, both profilers see every thread. This one keeps a stack for each thread, so
    callers stay correct. sys.monitoring lists it as cProfile, as other tools expect.

    enable() raises ValueError while another profiler is active. A profile that several threads
    enabled counts until each has disabled it. In a forked child, it stops.

    `python -m laptime.compat.cprofile` runs the script as the real __main__, and keeps its exit
    status.
    """

    def __init__(
        self,
        timer: Callable[[], float] | None = None,
        timeunit: float = 0.0,
        subcalls: bool = True,
        builtins: bool = True,
    ) -> None:
        super().__init__(timer, timeunit, subcalls, builtins)

    def __enter__(self) -> Self:
        self.enable()
        return self

    def __exit__(self, *exception: object) -> None:
        self.disable()

    def getstats(self) -> list[_Entry]:
        # Key by identity, since code objects in different files may compare equal.
        codes: dict[int, CodeType | str] = {}
        functions: dict[int, tuple[Any, ...]] = {}
        callees: dict[int, dict[int, tuple[Any, ...]]] = {}
        for code, caller, recurs, edge_recurs, calls, total, own in self._paths():
            codes[id(code)] = code
            sums = [(functions, recurs)]
            if caller is not None:
                sums.append((callees.setdefault(id(caller), {}), edge_recurs))
            for table, again in sums:
                figures = (calls, calls, 0.0, own) if again else (calls, 0, total, own)
                table[id(code)] = _sum(table.get(id(code), (0, 0, 0.0, 0.0)), figures)
        below = {
            caller: [_Subentry(codes[key], *figures) for key, figures in table.items()]
            for caller, table in callees.items()
        }
        return [_Entry._make((codes[key], *row, below.get(key))) for key, row in functions.items()]

    def snapshot_stats(self) -> None:
        # Functions with one label, such as two lambdas on a line, are summed.
        totals: dict[_Label, tuple[Any, ...]] = {}
        callers: dict[_Label, dict[_Label, tuple[Any, ...]]] = {}
        for code, count, again, total, own, calls in self.getstats():
            name = label(code)
            totals[name] = _sum(totals.get(name, (0, 0, 0, 0)), (count - again, count, own, total))
            for callee, count, again, total, own in calls or ():
                edges = callers.setdefault(label(callee), {})
                edges[name] = _sum(
                    edges.get(name, (0, 0, 0, 0)), (count, count - again, own, total)
                )
        self.stats = {name: (*row, callers.get(name, {})) for name, row in totals.items()}

    def create_stats(self) -> None:
        self.disable()
        self.snapshot_stats()

    def print_stats(self, sort: _Sort = -1) -> None:
        self.disable()
        import pstats

        keys = sort if isinstance(sort, tuple) else (sort,)
        pstats.Stats(self).strip_dirs().sort_stats(*keys).print_stats()  # type: ignore[arg-type]

    def dump_stats(self, file: _Path) -> None:
        self.create_stats()
        with open(file, "wb") as output:
            marshal.dump(self.stats, output)

    def run(self, cmd: str) -> Self:
        names = sys.modules["__main__"].__dict__
        return self.runctx(cmd, names, names)

    def runctx(
        self, cmd: str | CodeType, globals: dict[str, Any], locals: Mapping[str, Any]
    ) -> Self:
        self.enable()
        try:
            exec(cmd, globals, locals)
        finally:
            self.disable()
        return self

    def runcall(self, func: Callable[_P, _T], /, *args: _P.args, **kw: _P.kwargs) -> _T:
        self.enable()
        try:
            return func(*args, **kw)
        finally:
            self.disable()


def _run_and_show(
    statement: str | CodeType,
    globals: dict[str, Any],
    locals: Mapping[str, Any],
    filename: _Path | None,
    sort: _Sort,
) -> None:
    profile, process = Profile(), os.getpid()
    try:
        profile.runctx(statement, globals, locals)
    finally:
        if os.getpid() != process:
            pass  # a forked child must not overwrite its parent's results
        elif filename is None:
            profile.print_stats(sort)
        else:
            profile.dump_stats(filename)


def runctx(
    statement: str,
    globals: dict[str, Any],
    locals: Mapping[str, Any],
    filename: _Path | None = None,
    sort: _Sort = -1,
) -> None:
    """Profile the statement, and print the results or write them to the file."""
    try:
        _run_and_show(statement, globals, locals, filename, sort)
    except SystemExit:
        pass


def run(statement: str, filename: _Path | None = None, sort: _Sort = -1) -> None:
    """Like runctx, with the globals of __main__."""
    names = sys.modules["__main__"].__dict__
    runctx(statement, names, names, filename, sort)


def _main() -> None:
    import argparse
    import pstats
    import runpy

    parser = argparse.ArgumentParser(prog="python -m laptime.compat.cprofile", description=__doc__)
    parser.add_argument("-o", "--outfile", type=os.path.abspath, help="write the results there")
    orders = sorted(pstats.Stats.sort_arg_dict_default)
    parser.add_argument("-s", "--sort", default="cumulative", choices=orders, metavar="ORDER")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, and its arguments")
    options = parser.parse_args()
    if options.outfile and not os.access(os.path.dirname(options.outfile), os.W_OK):
        parser.error(f"cannot write {options.outfile}")
    sys.argv[:] = options.program[options.program[0] == "--" :]
    program = sys.argv[0]
    code: str | CodeType = "run_module(name, run_name='__main__', alter_sys=True)"
    names: dict[str, Any] = {"run_module": runpy.run_module, "name": program}
    if not options.is_module:
        try:
            with open(program, "rb") as source:
                code = compile(source.read(), program, "exec", dont_inherit=True)
        except OSError as error:
            parser.error(f"{program}: {error.strerror}")
        sys.path.insert(0, os.path.dirname(os.path.abspath(program)))
        # Replace the real __main__, so that the script can pickle its own classes.
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = program
        names = module.__dict__
    try:
        _run_and_show(code, names, names, options.outfile, options.sort)
    except BrokenPipeError as error:
        sys.stdout = None
        sys.exit(error.errno)


if __name__ == "__main__":
    _main()
