/* Makes MPI's calls sections and counts its collectives, under any MPI and with none needed to
 * build.
 *
 * It covers the blocking and the common nonblocking collectives, sends, receives, waits,
 * one-sided calls and file I/O, also from Fortran's mpi and mpi_f08.
 *
 * Ownership: static. Threading: as base/rebind.h. Failure: with no MPI loaded, it does nothing.
 */
#pragma once

/* Call it again once more code that uses MPI has been loaded. */
void mpi_follow(void);
