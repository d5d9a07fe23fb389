/* Makes each outermost OpenMP region a section, with the mean time for which its threads waited at
 * barriers beneath it. It hooks the calls that compilers make to libgomp and to libomp.
 *
 * That time counts whether they spun or slept. The region's other sections are those of the
 * thread that started it. A region that libgomp runs on one thread gets no section.
 *
 * Ownership: static. Threading: as base/rebind.h. Failure: with neither loaded, it does nothing.
 */
#pragma once

void openmp_follow(void);
