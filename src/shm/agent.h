/* The agent: a small library loaded into each process of a sampled job, whether or not the job uses
 * laptime. It lets the recorder read the process, and where perf is refused it copies native stacks
 * out. It also samples allocations when the recorder asks for that, and brings liblaptime into
 * native simulators.
 *
 * A Python that has laptime installed gets the agent through laptime.pth. Another Python, if it
 * is the command itself, gets it through a sitecustomize module, which restores PYTHONPATH and
 * then runs the user's own. Any command other than laptime's own Python also gets it through
 * LD_PRELOAD.
 *
 * Ownership: it stays loaded, and keeps no descriptor and no thread. Threading: any thread.
 * Failure: silent; the recorder says what it could not sample.
 */
#pragma once

#include <stdint.h>

/* The agent and the Python files that load it are installed in this directory beside liblaptime. */
#define AGENT_DIRECTORY "laptime"
#define AGENT_FILE "liblaptime-agent.so"
#define AGENT_JOIN "lap_private_agent_join"
#define AGENT_LINK "lap_private_agent_link"

/* While a recorder samples, this variable holds one of these prefixes and then its address. */
#define SAMPLING_VARIABLE "LAPTIME_SAMPLING"
#define SAMPLING_PLAIN "plain:"
#define SAMPLING_TIMERS "timers:"
#define SAMPLING_NATIVE_TIMERS "native-timers:" /* only in a process that is not Python */

#define AUTO_VARIABLE "LAPTIME_AUTO"
#define STEP_FUNCTION_VARIABLE "LAPTIME_STEP_FUNCTION"

/* For a command that is not Python, or to sample with timers, the agent is appended to LD_PRELOAD.
 * The option is then appended to ASAN_OPTIONS, because a program built with AddressSanitizer would
 * otherwise refuse to start. */
#define PRELOAD_VARIABLE "LD_PRELOAD"
#define SANITIZER_VARIABLE "ASAN_OPTIONS"
#define SANITIZER_OPTION "verify_asan_link_order=0"

enum { SAMPLING_SIZE = 80 };

/* Connects the process to the recorder named in the environment. It is also called on load. */
__attribute__((visibility("default"))) void lap_private_agent_join(void);

/* Gives the agent a way to learn the calling thread's open section, which must be safe within an
 * allocator. Returns a function to call at the start of each step. */
typedef void step_listener(void);
__attribute__((visibility("default"))) step_listener *
lap_private_agent_link(uint32_t (*open_path)(void));
