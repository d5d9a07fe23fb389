/* Lists a target's threads, matches them to Python's thread states, and reads their status. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/proc.h"
#include "collect/sampler/state.h"

enum { MAX_THREADS = 4096, GIL_SIZE = 224, DESCRIPTOR_SIZE = 1024 };
enum { LISTING_NS_PER_THREAD = NS_PER_MS / 2 };

/* Where glibc keeps a thread's id in its pthread_t. */
#if defined(__x86_64__)
enum { USUAL_ID_OFFSET = 720 };
#else
enum { USUAL_ID_OFFSET = 208 };
#endif

/* Returns the thread's id in its innermost pid namespace. */
static pid_t inner_id_of(pid_t id) {
    char text[8192];
    char *line = proc_read(text, sizeof text, "%d/status", id) > 0 ? strstr(text, "NSpid:") : NULL;
    if (line) {
        line[strcspn(line, "\n")] = '\0';
    }
    const char *last = line ? strrchr(line, '\t') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : id;
}

/* Starts at the previous match, since /proc lists threads oldest first and Python newest first. */
static struct thread *find_thread(struct target *target, pid_t id, bool is_inner) {
    size_t count = target->threads.count;
    for (size_t i = 0; i < count; i++) {
        size_t at = (target->next_match + (is_inner ? count - i : i)) % count;
        struct thread *thread = &target->threads.items[at];
        if ((is_inner ? thread->inner_id : thread->id) == id) {
            target->next_match = at;
            return thread;
        }
    }
    return NULL;
}

static void note_thread(void *context, pid_t id) {
    struct target *target = context;
    struct thread *thread = find_thread(target, id, false);
    if (!thread && target->threads.count < MAX_THREADS && (thread = ARRAY_PUSH(target->threads))) {
        pid_t inner_id = id == target->pid || target->has_own_ids ? inner_id_of(id) : id;
        target->threads_changed_at = target->sampler->now;
        target->has_own_ids |= inner_id != id;
        *thread =
            (struct thread){.id = id, .inner_id = inner_id, .status_file = -1, .slot = NO_SLOT};
    }
    if (thread) {
        thread->is_listed = true;
    }
}

static void drop_unlisted(struct target *target) {
    size_t kept = 0;
    ARRAY_EACH (thread, target->threads) {
        if (thread->is_listed) {
            thread->is_listed = false;
            target->threads.items[kept++] = *thread;
            continue;
        }
        native_forget_thread(target, thread);
        thread_end_backoff(target->sampler, thread);
        if (thread->status_file >= 0) {
            close(thread->status_file);
        }
        view_free(&thread->view);
        free(thread->latest.items);
    }
    target->threads.count = kept;
}

static void list_threads(struct target *target) {
    target->listed_at = target->sampler->now;
    proc_each_thread(target->pid, note_thread, target);
    drop_unlisted(target);
}

/* Finds a thread by its pthread_t. Python 3.10 does not store the thread's id, and in a forked
 * child the stored id may be the parent's. */
static struct thread *find_by_handle(struct target *target, uint64_t handle) {
    struct reader reader = view_reader(&target->view);
    pid_t usual = (pid_t)read_word(reader, handle + USUAL_ID_OFFSET);
    struct thread *thread = find_thread(target, usual, true);
    /* Another C library keeps the id elsewhere, so search for it. Do that only if the usual place
     * has no id, or a new thread that is not yet listed could be mistaken for an older one. */
    for (uint64_t at = 0; !thread && usual <= 0 && at < DESCRIPTOR_SIZE; at += sizeof(pid_t)) {
        pid_t id = (pid_t)read_word(reader, handle + at);
        thread = id > UINT8_MAX ? find_thread(target, id, true) : NULL;
    }
    return thread;
}

static struct thread *match(struct target *target, const struct python_thread *python) {
    struct thread *thread = python->id ? find_thread(target, (pid_t)python->id, true) : NULL;
    return thread ? thread : find_by_handle(target, python->handle);
}

static bool has_frames(struct target *target, uint64_t python_thread) {
    struct raw_stack *stack = &target->sampler->capture.python;
    walk_frames(stack, &target->python.layout.frames, memory_reader(&target->memory), python_thread,
                false);
    return stack->count > 0;
}

/* Listing the threads takes so long that a short-lived one may be gone by then. */
static struct thread *add_unlisted(struct target *target, const struct python_thread *python) {
    pid_t id = (pid_t)read_word(view_reader(&target->view), python->handle + USUAL_ID_OFFSET);
    if (id <= 0 || (python->id && python->id != (uint32_t)id) || target->has_own_ids ||
        target->is_native || target->sampler->options.blocking) {
        return NULL;
    }
    note_thread(target, id);
    struct thread *thread = find_thread(target, id, false);
    if (thread) {
        thread->is_listed = false;
        thread->is_new = true;
    }
    return thread;
}

static void note_python_thread(void *context, const struct python_thread *python) {
    struct target *target = context;
    struct thread *thread = match(target, python);
    thread = thread ? thread : add_unlisted(target, python);
    if (!thread && target->listed_at != target->sampler->now) {
        list_threads(target);
        thread = match(target, python);
    }
    /* Several Python states may have one thread's id: one per subinterpreter, and that of a thread
     * which it is starting, which comes earlier in the list. Prefer a state that has frames. */
    if (thread && (!thread->python.address || !has_frames(target, thread->python.address) ||
                   (thread->python.interpreter == python->interpreter &&
                    has_frames(target, python->address)))) {
        thread->python = *python;
    }
}

/* Counting the threads is far cheaper than listing them. One that takes another's place shows when
 * the other's status cannot be read. */
static bool may_have_new_threads(const struct target *target) {
    uint64_t now = target->sampler->now;
    return now < target->threads_changed_at + NS_PER_S || now >= target->listed_at + NS_PER_S ||
           proc_count_threads(target->pid) != target->threads.count;
}

bool threads_update(struct target *target) {
    const struct sampler *sampler = target->sampler;
    /* Only /proc lists the threads that have no Python state, so --native reads it more often. */
    uint64_t interval =
        target->is_native ? target->threads.count * LISTING_NS_PER_THREAD : NS_PER_S;
    if (sampler->now >= target->listed_at + interval && may_have_new_threads(target)) {
        list_threads(target);
    }
    ARRAY_EACH (thread, target->threads) {
        thread->python.address = 0;
    }
    return target->search != PYTHON_FOUND ||
           python_each_thread(&target->python, view_refresh(&target->view, &target->memory),
                              note_python_thread, target);
}

static ssize_t open_status(const struct target *target, struct thread *thread, char *text,
                           size_t size) {
    ssize_t length = -1;
    for (int tries = 0; tries < 2 && length < 0; tries++) {
        char path[64];
        thread->has_call_status = tries == 0; /* "syscall" needs the right to ptrace */
        (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", target->pid, thread->id,
                       thread->has_call_status ? "syscall" : "stat");
        if (thread->status_file >= 0) {
            close(thread->status_file);
        }
        thread->status_file = open(path, O_RDONLY | O_CLOEXEC);
        length = pread(thread->status_file, text, size, 0);
        thread->status_file = proc_keep_if_spare(thread->status_file);
    }
    return length;
}

/* An MPI library has helper threads that wait like this for the whole run. */
static bool awaits_events(long call) {
#if defined(SYS_poll)
    if (call == SYS_poll || call == SYS_epoll_wait) {
        return true;
    }
#endif
    return call == SYS_ppoll || call == SYS_epoll_pwait;
}

/* Parses a thread's "syscall" file: the call's number, six arguments if in a call, sp and pc. */
static void parse_call(char *text, const struct thread *thread, bool is_helper,
                       struct thread_status *status) {
    uint64_t key = hash_bytes(text, strlen(text)) | 1;
    long call = strtol(text, &text, 10);
    bool is_futex = call == SYS_futex;
    uint64_t words[8] = {0};
    size_t count = 0;
    while (count < COUNT_OF(words) && *text == ' ') {
        words[count++] = strtoull(text, &text, 16);
    }
    if (count >= 2 && words[count - 1] != 0) {
        status->registers.pc = words[count - 1];
        status->registers.values[STACK_REGISTER] = words[count - 2];
        status->registers.known = 1U << STACK_REGISTER;
    }
    status->wait_key = is_futex || (is_helper && awaits_events(call)) ? key : 0;
    if (is_futex && thread->python.address && words[0] - thread->python.gil < GIL_SIZE) {
        status->state = STATE_WAITING_FOR_GIL;
    }
}

bool thread_read_status(const struct target *target, struct thread *thread,
                        struct thread_status *status) {
    char text[256];
    ssize_t length =
        thread->status_file < 0 ? -1 : pread(thread->status_file, text, sizeof text - 1, 0);
    if (length < 0 && (length = open_status(target, thread, text, sizeof text - 1)) < 0) {
        return false;
    }
    text[length] = '\0';
    const char *name_end = strrchr(text, ')');
    bool is_running =
        thread->has_call_status ? text[0] == 'r' : name_end && strncmp(name_end, ") R", 3) == 0;
    *status = (struct thread_status){.state = is_running ? STATE_RUNNING : STATE_BLOCKED};
    if (thread->has_call_status && !is_running) {
        parse_call(text, thread, thread->id != target->pid, status);
    }
    return true;
}

void threads_free(struct target *target) {
    drop_unlisted(target);
    free(target->threads.items);
}
