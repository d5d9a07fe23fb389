/* Makes MPI's calls sections and counts its collectives, under any MPI and with none needed to
 * build.
 *
 * It covers the blocking and the common nonblocking collectives, sends, receives, waits,
 * one-sided calls and file I/O, also from Fortran's mpi and mpi_f08.
 *
 * Ownership: static. Threading: as base/rebind.h. Failure: with no MPI loaded, it does nothing.
 */
#pragma once

/* Call it again whenever more code may have been loaded. It then looks at that code alone.
 * It gives way while other threads load libraries, and calls are missed until it runs again. */
void mpi_follow(void);
