#include "base/platform/posix.h"

#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <wchar.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t record_key;
static atomic_bool has_record_key;
static locale_t loaded_locale;

uint64_t clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)timespec_ns(time);
}

void read_host_name(char *name, size_t size) { gethostname(name, size - 1); }

void library_lock(void) { pthread_mutex_lock(&lock); }

void library_unlock(void) { pthread_mutex_unlock(&lock); }

void thread_keep_record(void *record, void (*on_exit)(void *record)) {
    if (!has_record_key) {
        has_record_key = pthread_key_create(&record_key, on_exit) == 0;
    }
    if (has_record_key) {
        pthread_setspecific(record_key, record);
    }
}

void *thread_kept_record(void) { return has_record_key ? pthread_getspecific(record_key) : NULL; }

bool call_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child) == 0;
}

bool is_in_a_library(const void *address) { return dladdr(address, &(Dl_info){0}) != 0; }

struct memory_limits read_memory_limits(void) {
    struct rlimit space = {RLIM_INFINITY, 0};
    struct rlimit file = {RLIM_INFINITY, 0};
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_FSIZE, &file);
    return (struct memory_limits){space.rlim_cur, file.rlim_cur, UINT64_MAX};
}

/* The second name is macOS's. */
static void load_locale(void) {
    static const char *const names[] = {"C.UTF-8", "UTF-8", "C"};
    for (size_t i = 0; !loaded_locale && i < COUNT_OF(names); i++) {
        loaded_locale = newlocale(LC_CTYPE_MASK, names[i], (locale_t)0);
    }
}

/* Returns the thread's previous locale. */
static locale_t use_plain_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locale);
    return uselocale(loaded_locale);
}

int print_plainly(char *text, size_t size, const char *format, va_list values) {
    locale_t previous = use_plain_locale();
    int length = vsnprintf(text, size, format, values);
    uselocale(previous);
    return length;
}

double parse_plainly(const char *text, char **end) {
    locale_t previous = use_plain_locale();
    double number = strtod(text, end);
    uselocale(previous);
    return number;
}

size_t character_columns(uint32_t code) {
    locale_t previous = use_plain_locale();
    int columns = wcwidth((wchar_t)code);
    uselocale(previous);
    return columns < 0 ? 1 : (size_t)columns;
}

int terminal_width(int descriptor) {
    struct winsize size;
    return ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool write_whole(int descriptor, const char *bytes, size_t length) {
    while (length > 0) {
        ssize_t written = write(descriptor, bytes, length);
        if (written > 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (written == 0 || errno != EINTR) {
            break;
        }
    }
    return length == 0;
}

void flush_stdout(void) {
    if (ftrylockfile(stdout) == 0) {
        (void)fflush(stdout);
        funlockfile(stdout);
    }
}
