"""Unmodified C, C++ and Fortran programs, with real compilers, MPIs and OpenMP runtimes.

What ranks' and threads' times add up to is tested on made-up recordings, in test_balance.py.
"""

import platform
import re
import sys
import textwrap
from pathlib import Path

import laptime
import pytest
import simulator_cases as cases
from samples import read_samples, within
from sampling import sandboxed
from support import (
    LAPTIME,
    ROOT,
    loops,
    need_library,
    need_module,
    need_program,
    report,
    run,
    sections,
    warnings_in,
    write_script,
)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs x86-64")

ADVANCE = ("--step-function", "advance")
LAUNCHERS = {
    "mpich": "mpirun.mpich -iface lo -n 2",
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
    "--mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n 2",
}
LOCAL = {"UCX_TLS": "self,sm", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}


@pytest.fixture(autouse=True)
def in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(source, *flags, compiler="cc", file="sim.c", output="./sim"):
    need_program(compiler)
    Path(file).write_text(textwrap.dedent(source if file.endswith("f90") else cases.WORK + source))
    run(compiler, "-O2", "-g", file, "-o", output, *flags)
    return output


def record(*command, options=(), prefix=(), **variables):
    words = (*prefix, LAPTIME, "run", "--overwrite", "-o", "run", *options, "--", *command)
    return run(*words, env=LOCAL | variables), report("run")


def linking_laptime():
    library = laptime.get_library_dir()
    return [f"-I{laptime.get_include()}", f"-L{library}", "-llaptime", f"-Wl,-rpath,{library}"]


def steps(document):
    return {path: loop["steps"] for path, loop in loops(document).items()}


def calls(document):
    return {path: row["calls"] for path, row in sections(document=document).items()}


def function(document, name):
    (row,) = [row for row in document["functions"] if row["name"] == name]
    return row


def line_of(text):
    lines = Path("sim.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("cc", "-O0"),
        ("cc", "-O3 -march=native"),
        ("cc", "-no-pie -fcf-protection"),
        ("cc", "-fsanitize=address"),
        ("clang", "-O2"),
    ],
)
def test_a_step_function_gets_its_arguments_and_recursion_is_no_step(compiler, flags):
    program = build(cases.ARGUMENTS, *flags.split(), compiler=compiler)
    job, document = record(program, options=ADVANCE, ASAN_OPTIONS="detect_leaks=0")
    assert job.stdout == run(program, env={"ASAN_OPTIONS": "detect_leaks=0"}).stdout
    assert (steps(document), warnings_in(job.stderr)) == ({"advance": 30}, [])


@pytest.mark.parametrize("body", cases.BEGINNINGS.values(), ids=cases.BEGINNINGS)
def test_first_instructions_are_moved(body):
    job, document = record(build(cases.IN_ASSEMBLY.replace("BODY", body)), options=ADVANCE)
    assert (job.stdout, steps(document)) == ("30\n", {"advance": 30})


@pytest.mark.parametrize("body", cases.UNMOVABLE.values(), ids=cases.UNMOVABLE)
def test_a_function_that_cannot_be_hooked_is_left_alone(body):
    job, document = record(build(cases.IN_ASSEMBLY.replace("BODY", body)), options=ADVANCE)
    assert (job.stdout, steps(document)) == ("30\n", {})
    assert "the calls of advance cannot be made steps" in job.stderr


def test_instructions_are_as_long_as_objdump_says():
    need_program("objdump")
    decoder = build(cases.DECODER, f"-I{ROOT / 'src'}")
    paths = [
        run("cc", f"-print-file-name={name}").stdout.strip()
        for name in ("libc.so.6", "libmvec.so.1")
    ]
    listing = run("objdump", "-d", "-j", ".text", "--insn-width=15", *paths).stdout
    found = re.findall(r"^ *\w+:\t([\w ]+?) *\t(?!.*\(bad\)|rex|data16$)", listing, re.M)
    # objdump joins fwait to the instruction that follows it.
    codes = sorted({code for code in found if not code.startswith("9b ")})
    lengths = run(decoder, input="".join(code + "\n" for code in codes)).stdout.split()
    pairs = list(zip(codes, map(int, lengths), strict=True))
    assert [code for code, length in pairs if length not in (0, len(code.split()))] == []
    assert sum(length == 0 for _, length in pairs) < len(pairs) / 1000
    assert len(pairs) > 50_000


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("sim::Fluid::step", 35),
        ("Fluid::step", 35),
        ("Solid::step()", 5),
        ("_ZN3sim5Fluid4stepEi", 30),
    ],
)
def test_a_method_by_any_of_its_names_with_exceptions_through_it(name, count):
    program = build(cases.CLASSES, compiler="c++", file="sim.cpp")
    job, document = record(program, options=("--step-function", name))
    assert (job.stdout, steps(document)) == ("10\n", {name if name[0] == "_" else "step": count})


@pytest.mark.parametrize(
    ("name", "loop"),
    [
        ("sim::Grid<double, 3>::relax(double)", "relax"),
        ("void Grid<double, 3>::relax", "relax"),
        ("Grid::operator()", "operator()"),
    ],
)
def test_a_template_or_an_operator_as_nm_writes_it(name, loop):
    program = build(cases.CLASSES, compiler="c++", file="sim.cpp")
    _, document = record(program, options=("--step-function", name))
    assert steps(document) == {loop: 7}
    assert "--step-function" not in (document["verdict"] or "")


@pytest.mark.parametrize("arguments", [(), ("traps",)])
def test_floating_point_flags_and_traps_are_not_set_off(arguments):
    program = build(cases.TRAPS, "-fopenmp", "-lm", compiler="mpicc.mpich")
    job, document = record(program, *arguments, options=ADVANCE, OMP_NUM_THREADS="2")
    assert (job.stdout, steps(document)) == ("0\n", {"advance": 30})


def test_a_program_that_only_waits_is_sampled():
    _, document = record(build(cases.WAITS), options=("--step-function", "read_mess"))
    assert "The nearest name is read_mesh." in document["verdict"]


def test_a_function_that_is_called_once_is_one_whole_step():
    _, document = record(build(cases.WAITS), options=("--step-function", "read_mesh"))
    assert loops(document)["read_mesh"]["total_s"] >= 1


@pytest.mark.parametrize(("flag", "said"), [("-static", "is static"), ("-s", "has no symbols")])
def test_a_program_that_can_have_no_steps_says_why(flag, said):
    job, document = record(build(cases.NESTED, flag), options=("--step-function", "advance_fields"))
    assert said in " ".join(job.stderr.split())
    assert "run the job again" not in document["verdict"]


def test_an_ambiguous_name_lists_what_it_could_mean():
    program = build(cases.CLASSES, compiler="c++", file="sim.cpp")
    job, document = record(program, options=("--step-function", "step"))
    (warning,) = warnings_in(job.stderr)
    assert set(re.findall(r"sim::\w+::step", warning)) == {"sim::Fluid::step", "sim::Solid::step"}
    assert (job.stdout, steps(document)) == ("10\n", {})


@pytest.mark.parametrize("way", ["linked", "loaded", "ctypes", "script"])
def test_a_step_function_in_a_library(way):
    build(cases.LIBRARY, "-shared", "-fPIC", "-Wl,-Bsymbolic", file="library.c", output="libsim.so")
    if way == "ctypes":
        command = [sys.executable, "-c", "import ctypes; ctypes.CDLL('./libsim.so').simulate()"]
    elif way == "loaded":
        command = [build(cases.LOADS_LIBRARY)]
    else:
        command = [build(cases.LINKS_LIBRARY, "-L.", "-lsim", "-Wl,-rpath,$ORIGIN")]
    command = ["sh", "-c", "./sim; true"] if way == "script" else command
    assert steps(record(*command, options=ADVANCE)[1]) == {"advance": 30}


def test_a_program_that_is_all_in_an_installed_library_has_its_hot_functions():
    source = """
        KEEP void pair_forces(void) { WORK(0.006); }
        KEEP void neighbours(void) { WORK(0.004); }
        void simulate(void) { for (int i = 0; i < 100; i++) pair_forces(), neighbours(); }
    """
    installed = Path("site-packages").resolve()
    installed.mkdir()
    build(source, "-g0", "-shared", "-fPIC", file="library.c", output=installed / "libsim.so")
    job, _ = record(
        build(cases.LINKS_LIBRARY, f"-L{installed}", "-lsim", f"-Wl,-rpath,{installed}")
    )
    hot = re.findall(r"^ *(\w+) \(libsim\.so\) +\d", job.stderr, re.M)
    assert {"pair_forces", "neighbours"} <= set(hot), job.stderr


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "laptime run --step-function advance_fields"),
        (("--step-function", "advanse_field"), "The nearest name is advance_fields."),
        (("--step-function", "limit_slope"), "The compiler has inlined it."),
    ],
)
def test_a_run_with_no_steps_says_what_to_try(options, said):
    job, document = record(build(cases.NESTED), options=options)
    assert (job.stdout, steps(document)) == ("finished\n", {})
    assert said in document["verdict"]
    assert said in " ".join(job.stderr.split())


@pytest.mark.parametrize("way", ["perf", "timers", "separate"])
def test_source_lines_and_inlined_functions(way):
    program = build(cases.NESTED)
    if way == "separate":
        run("objcopy", "--only-keep-debug", "sim", "sim.debug")
        run("objcopy", "--strip-all", "--add-gnu-debuglink=sim.debug", "sim")
    prefix = sandboxed("deny", "perf_event_open") if way == "timers" else ()
    job, document = record(program, prefix=prefix)
    outer, inner = function(document, "advance_fields"), function(document, "limit_slope")
    assert (Path(outer["file"]).name, outer["line"]) == ("sim.c", line_of("/* first */"))
    assert inner["self_s"] > outer["self_s"]
    assert f"limit_slope (sim.c:{line_of('/* hot */')})" in job.stderr


def test_an_inlined_static_function_of_cpp_keeps_its_name():
    source = cases.NESTED.replace("limit_slope();", "fflush(stdout), limit_slope();")
    _, document = record(build(source, compiler="c++", file="sim.cpp"))
    assert [row["name"] for row in document["functions"]].count("advance_fields") == 1
    assert function(document, "advance_fields")["self_s"] == 0


def test_a_program_that_was_built_again_lends_no_lines():
    record(build(cases.NESTED))
    build("\n\n" + cases.NESTED)
    assert function(report("run"), "advance_fields")["file"].endswith("/sim")
    assert "has changed or is gone" in " ".join(run(LAPTIME, "report", "run").stdout.split())


def test_without_addr2line_the_report_says_so():
    record(build(cases.NESTED))
    text = run(LAPTIME, "report", "run", env={"PATH": "/nowhere"}).stdout
    assert "addr2line is not installed" in " ".join(text.split())
    assert "advance_fields (sim)" in text


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__fields_MOD_advance", "fields::advance"),
        ("fields_mp_advance_", "fields::advance"),
        ("_QMfieldsPadvance", "fields::advance"),
        ("advance_", "advance"),
        ("_ZN3sim6fields7advance17h0123456789abcdefE", "sim::fields::advance"),
        ("_RNvNtCs1234_3sim6fields7advance", "sim::fields::advance"),
    ],
)
def test_fortran_and_rust_names_read_as_written(symbol, name):
    source = f'KEEP void f(void) __asm__("{symbol}");\n'
    source += "void f(void) { WORK(0.4); } int main(void) { f(); }"
    assert function(record(build(source))[1], name)["self_s"] > 0


def test_generated_code_is_named_by_its_perf_map():
    assert function(record(build(cases.JIT))[1], "jitted kernel")["self_s"] > 0


def test_a_numba_function_has_its_name(tmp_path):
    need_module("numba")
    source = """
        import time, numba
        @numba.njit
        def pair_forces(count):
            total = 0.0
            for i in range(count):
                total += 1 / (1 + i)
            return total
        pair_forces(1)
        end = time.process_time() + 0.5
        while time.process_time() < end:
            pair_forces(10**7)
    """
    assert (
        function(record(sys.executable, write_script(tmp_path, source))[1], "pair_forces")["self_s"]
        > 0
    )


def need_mpi4py():
    need_module("mpi4py")
    # Debian gives MPICH's library another name than the one that mpi4py's wheel looks for.
    Path("libmpi.so.12").symlink_to(run("cc", "-print-file-name=libmpich.so.12").stdout.strip())


@pytest.mark.parametrize("mpi", LAUNCHERS)
@pytest.mark.parametrize("language", ["c", "mpi", "mpi_f08", "python"])
def test_mpis_calls_are_sections(tmp_path, mpi, language):
    need_program(f"mpirun.{mpi}")
    expected, options = ["Allreduce"], ADVANCE
    if language == "c":
        command = [build(cases.MPI_IN_C, compiler=f"mpicc.{mpi}")]
        expected += ["Irecv", "Send", "Wait", "Sendrecv"]
    elif language == "python":
        need_mpi4py()
        command, options = [sys.executable, write_script(tmp_path, cases.MPI_IN_PYTHON)], ()
    else:
        source = cases.MPI_IN_FORTRAN.replace("BINDING", language)
        command = [build(source, "-fno-inline", compiler=f"mpif90.{mpi}", file="sim.f90")]
    job, document = record(
        *LAUNCHERS[mpi].split(),
        *command,
        options=options,
        MPI4PY_MPIABI=mpi,
        LD_LIBRARY_PATH=str(tmp_path),
    )
    assert (job.stdout, steps(document), document["ranks"]["count"]) == ("90\n", {"advance": 30}, 2)
    inside = {path: count for path, count in calls(document).items() if "advance/[MPI" in path}
    assert inside == {f"advance/[MPI_{name}]": 30 for name in expected}
    assert 0 < loops(document)["advance"]["efficiency"]["parallel"] < 1


@pytest.mark.parametrize("mpi", LAUNCHERS)
@pytest.mark.parametrize("language", cases.LOADS_LIBRARY_UNDER_MPI)
def test_mpis_calls_in_a_library_that_is_loaded_later(tmp_path, mpi, language):
    need_program(f"mpirun.{mpi}")
    library = cases.MPI_IN_C.partition("int main(")[0]
    build(library, "-shared", "-fPIC", compiler=f"mpicc.{mpi}", output="libsim.so")
    source = cases.LOADS_LIBRARY_UNDER_MPI[language]
    if language == "c":
        command = [build(source, compiler=f"mpicc.{mpi}")]
    else:
        need_mpi4py()
        command = [sys.executable, write_script(tmp_path, source)]
    _, document = record(
        *LAUNCHERS[mpi].split(), *command, MPI4PY_MPIABI=mpi, LD_LIBRARY_PATH=str(tmp_path)
    )
    assert calls(document)["[MPI_Allreduce]"] == calls(document)["[MPI_Sendrecv]"] == 30


@pytest.mark.parametrize("mpi", LAUNCHERS)
def test_spinning_on_mpi_test_is_no_useful_work(mpi):
    need_program(f"mpirun.{mpi}")
    program = build(cases.POLLING, compiler=f"mpicc.{mpi}")
    record(*LAUNCHERS[mpi].split(), program, options=ADVANCE)
    document = report("run", "--rank", "0")
    rows = sections(document=document)
    # On a busy machine the rest of the step is the wait for a core, so it is held to CPU time.
    (process,) = [each for each in document["processes"] if each["role"] == "main"]
    stepping_s = rows["advance"]["total_s"] - process["cpu_wait_s"]
    assert (
        max(0.7 * stepping_s, 0)
        < rows["advance/[MPI_Test]"]["total_s"]
        <= rows["advance"]["total_s"]
    )


def test_mpi_with_no_steps_has_the_whole_runs_efficiency():
    need_program("mpirun.mpich")
    _, document = record(*LAUNCHERS["mpich"].split(), build(cases.MPI_IN_C, compiler="mpicc.mpich"))
    assert calls(document)["[MPI_Allreduce]"] == 30
    assert 0 < document["efficiency"]["parallel"] <= 1


def test_no_auto_leaves_mpi_and_openmp_alone():
    program = build(cases.OPENMP, "-fopenmp")
    assert calls(record(program, options=("--no-auto",), OMP_NUM_THREADS="2")[1]) == {}


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_openmps_regions_hold_their_threads_waits(compiler):
    if compiler == "clang":
        need_library("omp", "libomp-dev")
    program = build(cases.OPENMP, "-fopenmp", compiler=compiler)
    job, document = record(program, options=ADVANCE, OMP_NUM_THREADS="2")
    assert job.stdout == run(program).stdout
    assert calls(document)["advance/[omp diffuse]"] == calls(document)["advance/[omp react]"] == 30
    # Each thread waits for the whole of the other's sleep, once it has reached the barrier.
    rows = sections(document=document)
    assert (
        0.4
        < rows["advance/[omp react]/[barrier wait]"]["total_s"]
        / rows["advance/[omp react]"]["total_s"]
        < 1
    )
    assert loops(document)["advance"]["openmp"]["threads"] == 2


@pytest.mark.parametrize("options", [(), ADVANCE])
@pytest.mark.parametrize("linked", [(), ("-Wl,--no-as-needed", "-lgomp")])
def test_regions_in_a_library_that_is_loaded_later(options, linked):
    source = cases.OPENMP.replace("int main(", "void simulate(")
    flags = ("-shared", "-fPIC", "-Wl,-Bsymbolic", "-fopenmp")
    build(source, *flags, file="library.c", output="libsim.so")
    _, document = record(build(cases.LOADS_LIBRARY, *linked), options=options, OMP_NUM_THREADS="2")
    assert calls(document)["advance/" * bool(options) + "[omp react]"] == 30


def test_a_library_that_takes_anothers_place_has_its_own_regions():
    for name in ("react", "decay"):
        source = cases.OPENMP.replace("int main(", "void simulate(").replace("react", name)
        flags = ("-shared", "-fPIC", "-Wl,-Bsymbolic", "-fopenmp")
        build(source, *flags, file="library.c", output=f"lib{name}.so")
    program = build(cases.LOADS_IN_TURN, "-Wl,--no-as-needed", "-lgomp")
    found = calls(record(program, "./libreact.so", "./libdecay.so", OMP_NUM_THREADS="2")[1])
    assert (found["[omp react]"], found["[omp decay]"]) == (30, 30)


def test_steps_inside_one_region():
    program = build(cases.IN_ONE_REGION, "-fopenmp")
    job, document = record(program, options=ADVANCE, OMP_NUM_THREADS="2")
    assert [loop["steps"] for loop in document["loops"]] == [30, 30]
    assert calls(document)["[omp main]/[barrier wait]"] == 1
    assert "overlap its other sections" in " ".join(job.stderr.split())
    assert "hotspot" not in [finding["kind"] for finding in document["findings"]]


def test_a_region_on_one_thread_is_no_section():
    _, document = record(build(cases.OPENMP, "-fopenmp"), options=ADVANCE, OMP_NUM_THREADS="1")
    assert calls(document) == {"advance": 30}


def test_lammps_has_its_steps_and_its_results():
    need_program("lmp")
    Path("in.melt").write_text(textwrap.dedent(cases.LAMMPS))
    command = ("lmp", "-in", "in.melt")
    job, document = record(*command)
    assert steps(document) == {"md": 60}
    results = [re.findall(r".*0x.*", each.stdout) for each in (job, run(*command, env=LOCAL))]
    assert results[0] == results[1] != []


def test_the_fortran_module():
    need_program("gfortran")
    run(
        "gfortran",
        "-std=f2003",
        "-Wall",
        "-Werror",
        "-c",
        Path(laptime.get_include(), "laptime.f90"),
    )
    linking = ("laptime.o", *linking_laptime())
    run(build(cases.FORTRAN_API, *linking, compiler="gfortran", file="sim.f90"))
    document = report("run")
    assert calls(document) == {"sim": 30, "sim/solve": 30, "mesh": 1}
    assert [(row["name"], row["max"], row["count"]) for row in document["counters"]] == [
        ("cells", 30, 30)
    ]
    assert loops(report("run", "--step", 129))["sim"]["dt_s"] == 0.5


@pytest.mark.parametrize(
    ("rounds", "pause_us"),
    [(30_000, 0), (20_000_000, 0), (30_000, 10_000)],
    ids=["short", "longer than a sample", "with pauses, so that it is captured at once"],
)
def test_a_running_thread_is_sampled_in_the_right_section_and_step(rounds, pause_us):
    source = """
        #include <laptime.h>
        #include <unistd.h>
        #define SPIN(name) KEEP void name(void) { \\
            for (volatile int i = sizeof #name; i < ROUNDS; i = i + 1) {} }
        SPIN(even) SPIN(odd) SPIN(outside)
        int main(void) {
            long batch = 20000000 / ROUNDS;
            for (long step = 0; step % batch || clock() < 3 * CLOCKS_PER_SEC; step++) {
                if (PAUSE && step % batch == 0) usleep(PAUSE);
                lap_step_begin("sim");
                outside();
                lap_begin(step % 2 ? "odd" : "even");
                step % 2 ? odd() : even();
                lap_end();
                lap_step_end();
            }
        }
    """
    record(build(source, f"-DROUNDS={rounds}", f"-DPAUSE={pause_us}", *linking_laptime()))
    samples = read_samples(Path("run"))
    places = [sample.section == ("sim",) for sample in within(samples, "outside")]
    for parity, name in enumerate(("even", "odd")):
        places += [
            (sample.section, sample.step % 2) == (("sim", name), parity)
            for sample in within(samples, name)
        ]
    assert len(places) >= 100
    # The recorder can lose its core between the two clocks that it reads to place a sample.
    assert places.count(False) <= 4


def test_a_long_system_call_keeps_its_section_and_gets_no_stack_from_the_next():
    source = """
        #include <fcntl.h>
        #include <laptime.h>
        #include <unistd.h>
        static char zeros[256 << 20];
        KEEP void solve(void) { for (volatile int i = 0; i < 1000000; i = i + 1) {} }
        int main(void) {
            int file = open("/dev/zero", O_RDONLY);
            while (clock() < 2 * CLOCKS_PER_SEC) {
                lap_begin("read");
                if (read(file, zeros, sizeof zeros) < 0) return 1;
                lap_end();
                lap_begin("solve");
                solve();
                lap_end();
            }
        }
    """
    record(build(source, *linking_laptime()))
    reading = [sample for sample in read_samples(Path("run")) if sample.section == ("read",)]
    assert len(reading) >= 50
    assert len(within(reading, "solve")) <= len(reading) // 10
