"""Native programs that know nothing of laptime, for test_simulators.py."""

# The work is counted in the thread's CPU time, so that a busy machine does not change it.
WORK = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <time.h>
    #include <unistd.h>
    #define KEEP __attribute__((noinline))
    #define WORK(seconds) for (clock_t end = clock() + (seconds) * CLOCKS_PER_SEC; clock() < end;) \
        for (volatile int i = 0; i < 100000; i = i + 1) {}
"""

# Its result depends on every register that carries an argument.
ARGUMENTS = r"""
    static double total;
    static int depth;
    static KEEP double advance(long a, long b, long c, long d, long e, long f, long g, double p,
                               double q, double r, double s, double t, double u, double v,
                               double w) {
        if (depth++ == 0) total += advance(g, f, e, d, c, b, a, w, v, u, t, s, r, q, p);
        depth--;
        return a + 2 * b + 3 * c + 5 * d + 7 * e + 11 * f + 13 * g + p * q / r + s * t / u + v / w;
    }
    int main(int count, char **words) {
        for (long i = count; i < count + 30; i++)
            total += advance(i, i * i, i + 2, i ^ 3, i % 4, -i, i / 2, i * .1, i * .2, i * .3,
                             i * .4, i * .5, i * .6, i * .7, i * .9);
        printf("%a\n", total);
    }
"""

# Each `advance` adds 1 to `count`, and begins with instructions that depend on where they lie.
BEGINNINGS = {
    "relative load": "incl count(%rip); ret",
    "relative load and immediate": "addl $1, count(%rip); ret",
    "call": "call 1f; ret; 1: incl count(%rip); ret",
    "short branch": "xor %eax, %eax; je 1f; ud2; ud2; 1: incl count(%rip); ret",
    "tail call": "{disp32} jmp 1f; ud2; 1: incl count(%rip); ret",
    "endbr64": "endbr64; incl count(%rip); ret",
}
UNMOVABLE = {
    "too short": "jmp add_one",
    "loop": "mov $2, %al; 1: dec %al; jne 1b; incl count(%rip); ret",
}
IN_ASSEMBLY = r"""
    int count;
    void advance(void);
    __asm__(".text; add_one: incl count(%rip); ret\n"
            ".globl advance; .type advance, @function; advance: BODY\n.size advance, .-advance");
    int main(void) { for (int i = 0; i < 30; i++) advance(); printf("%d\n", count); }
"""

CLASSES = r"""
    #include <stdexcept>
    namespace sim {
    struct Fluid { KEEP void step(int i); KEEP void step(double); };
    struct Solid { KEEP void step(); };
    template <class T, int N> struct Grid {
        volatile T cell;
        KEEP void relax(T by) { cell = cell + by; }
        KEEP void operator()(int by) { cell = cell - by; }
    };
    volatile int sink;
    void Fluid::step(int i) { if (i % 3 == 0) throw std::runtime_error("diverged"); }
    void Fluid::step(double dt) { sink = sink + dt; }
    void Solid::step() { sink = sink + 1; }
    }
    int main() {
        int caught = 0;
        for (int i = 0; i < 30; i++) {
            try { sim::Fluid().step(i); } catch (const std::exception &) { caught++; }
            if (i < 5) sim::Fluid().step(0.5), sim::Solid().step();
            sim::Grid<double, 3> grid{};
            if (i < 7) grid.relax(i), grid(i);
        }
        printf("%d\n", caught);
    }
"""

LIBRARY = r"""
    static volatile int sink;
    KEEP void advance(void) { sink = sink + 1; }
    void simulate(void) { for (int i = 0; i < 30; i++) advance(); }
"""
LINKS_LIBRARY = "void simulate(void); int main(void) { simulate(); }"
LOADS_LIBRARY = r"""
    #include <dlfcn.h>
    int main(void) { ((void (*)(void))dlsym(dlopen("./libsim.so", RTLD_NOW), "simulate"))(); }
"""

LOADS_IN_TURN = r"""
    #include <dlfcn.h>
    int main(int count, char **paths) {
        for (int i = 1; i < count; i++) {
            void *library = dlopen(paths[i], RTLD_NOW);
            ((void (*)(void))dlsym(library, "simulate"))();
            dlclose(library);
        }
    }
"""

NESTED = r"""
    static inline __attribute__((always_inline)) void limit_slope(void) {
        WORK(0.01); /* hot */
    }
    KEEP void advance_fields(void) { /* first */
        limit_slope();
    }
    int main(void) { for (int i = 0; i < 60; i++) advance_fields(); puts("finished"); }
"""

MPI_IN_C = r"""
    #include <mpi.h>
    KEEP void advance(int rank, double *total) {
        double edge = rank + 1, theirs;
        MPI_Request request;
        MPI_Irecv(&theirs, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&edge, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        /* This one has the most arguments, so some are on the stack. */
        MPI_Sendrecv(&theirs, 1, MPI_DOUBLE, 1 - rank, 1, &edge, 1, MPI_DOUBLE, 1 - rank, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(&edge, &theirs, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        *total += theirs;
    }
    int main(int count, char **words) {
        int rank;
        double total = 0;
        MPI_Init(&count, &words);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        for (int i = 0; i < 30; i++) advance(rank, &total);
        if (rank == 0) printf("%.0f\n", total);
        return MPI_Finalize();
    }
"""

# Each has MPI running before it loads libsim.so, which is MPI_IN_C without its main.
LOADS_LIBRARY_UNDER_MPI = {
    "c": r"""
        #include <dlfcn.h>
        #include <mpi.h>
        int main(int count, char **words) {
            int rank;
            double total = 0;
            MPI_Init(&count, &words);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            void (*advance)(int, double *) = dlsym(dlopen("./libsim.so", RTLD_LAZY), "advance");
            for (int i = 0; i < 30; i++) advance(rank, &total);
            return MPI_Finalize();
        }
    """,
    "python": """
        import ctypes
        from mpi4py import MPI
        library = ctypes.CDLL("./libsim.so")
        for _ in range(30):
            library.advance(MPI.COMM_WORLD.rank, ctypes.byref(ctypes.c_double()))
    """,
}

MPI_IN_FORTRAN = """
    module fields
      use BINDING
      double precision :: total = 0
    contains
      subroutine Advance(rank)
        integer :: rank, error
        double precision :: sum
        call MPI_Allreduce(rank + 1d0, sum, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
        total = total + sum
      end subroutine
    end module
    program sim
      use fields
      integer :: rank, error, i
      call MPI_Init(error)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
      do i = 1, 30
        call Advance(rank)
      end do
      if (rank == 0) print '(i0)', nint(total)
      call MPI_Finalize(error)
    end program
"""

MPI_IN_PYTHON = """
    import laptime, numpy as np
    from mpi4py import MPI
    world, total = MPI.COMM_WORLD, 0
    for _ in laptime.loop(range(30), "advance"):
        values = np.array([world.rank + 1.0])
        world.Allreduce(MPI.IN_PLACE, values)
        total += values[0]
    if world.rank == 0:
        print(round(total))
"""

# In `react` one thread sleeps while the other waits, inside the region and then at its end.
OPENMP = r"""
    #include <omp.h>
    static long total;
    KEEP void diffuse(long a, long b, long c, long d, long e, long f, long g) {
        #pragma omp parallel for reduction(+:total) schedule(dynamic)
        for (int i = 0; i < 100; i++) total += i * a + b * c + d * e + f * g;
    }
    KEEP void react(void) {
        #pragma omp parallel
        {
            if (omp_get_thread_num() == 0) usleep(10000);
            #pragma omp barrier
            if (omp_get_thread_num() == 1) usleep(10000);
        }
    }
    KEEP void advance(long i) { diffuse(i, i + 1, i + 2, i + 3, i + 4, i + 5, i + 6); react(); }
    int main(void) { for (int i = 0; i < 30; i++) advance(i); printf("%ld\n", total); }
"""

# One region holds the whole time loop.
IN_ONE_REGION = r"""
    #include <omp.h>
    KEEP void advance(void) {
        usleep(omp_get_thread_num() ? 30000 : 0);
        #pragma omp barrier
    }
    int main(void) {
        #pragma omp parallel
        for (int i = 0; i < 30; i++) advance();
    }
"""

# It computes nothing inexact itself, and ends with the flags that it has set.
TRAPS = r"""
    #include <fenv.h>
    #include <mpi.h>
    int feenableexcept(int);
    static volatile int sink;
    KEEP void advance(void) {
        #pragma omp parallel
        sink = 1;
        MPI_Barrier(MPI_COMM_SELF);
    }
    int main(int count, char **words) {
        MPI_Init(&count, &words);
        feclearexcept(FE_ALL_EXCEPT);
        feenableexcept(count > 1 ? FE_ALL_EXCEPT : 0);
        for (int i = 0; i < 30; i++) advance();
        printf("%d\n", fetestexcept(FE_ALL_EXCEPT));
        return MPI_Finalize();
    }
"""

WAITS = r"""
    KEEP void read_mesh(void) { usleep(1000000); puts("read"); }
    int main(void) { read_mesh(); }
"""

FORTRAN_API = """
    program sim
      use laptime
      character(20) :: padded = "solve"
      integer :: i
      if (lap_record_start("run") /= 0) error stop
      do i = 1, 30
        call lap_step_begin("sim", start=100, dt_s=0.5d0)
        call lap_begin(padded)
        call lap_end()
        call lap_counter("cells", i)
        call lap_step_end()
      end do
      call lap_add("mesh", 2d0)
      if (lap_record_stop() /= 0) error stop
    end program
"""

LAMMPS = """
    lattice fcc 0.8
    region box block 0 5 0 5 0 5
    create_box 1 box
    create_atoms 1 box
    mass 1 1.0
    velocity all create 2.0 1234
    pair_style lj/cut 2.5
    pair_coeff 1 1 1.0 1.0
    fix 1 all nve
    thermo_style custom step temp pe press
    thermo_modify format float %a
    run 40
    run 20
"""

# It copies a loop into memory of its own, as a just-in-time compiler would.
JIT = r"""
    #include <string.h>
    #include <sys/mman.h>
    int main(void) {
        char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[40];
        memcpy(code, "\x48\xFF\xCF\x75\xFB\xC3", 6);
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%lx 6 jitted kernel\n", (long)code);
        fclose(map);
        while (clock() < 0.6 * CLOCKS_PER_SEC) ((void (*)(long))code)(1000000);
        unlink(path);
    }
"""

# It prints the length of the instruction on each line, whose bytes are in hexadecimal.
DECODER = r"""
    #include "job/preload/native/x86.c"
    int main(void) {
        uint8_t code[32];
        size_t size = 0;
        for (char line[200], *at; fgets(line, sizeof line, stdin);) {
            for (size = 0, at = line; *at > '\n';) code[size++] = strtol(at, &at, 16);
            memset(code + size, 0x90, sizeof code - size);
            printf("%zu\n", decode_instruction(code, sizeof code).length);
        }
    }
"""

# Rank 0 spins until rank 1 has slept.
POLLING = r"""
    #include <mpi.h>
    static KEEP void advance(int rank) {
        int value = 0, done = 0;
        MPI_Request request;
        if (rank == 1) {
            usleep(20000);
            MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        } else {
            MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
            while (!done) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
    }
    int main(int count, char **words) {
        int rank;
        MPI_Init(&count, &words);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        for (int step = 0; step < 30; step++) advance(rank);
        MPI_Finalize();
    }
"""
