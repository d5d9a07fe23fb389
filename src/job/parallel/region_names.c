#include "job/parallel/region_names.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include "base/debug_files.h"
#include "base/demangle.h"
#include "base/hash_index.h"

enum { SLOTS = 2048, MAX_PROBES = 16, MAX_FILES = 8 };

static struct slot {
    _Atomic(const void *) body;
    _Atomic(const lap_name *) name;
} slots[SLOTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A file's functions are listed once, but its descriptor is not kept, since that is the job's. */
static struct known_file {
    const struct link_map *map;
    struct elf elf;
} files[MAX_FILES];

static int open_symbols(const char *path) {
    struct elf elf;
    struct elf debug = {.file = -1};
    elf_open(&elf, open(path, O_RDONLY | O_CLOEXEC));
    int file =
        fcntl(open_debug_file(&debug, &elf, path) ? debug.file : elf.file, F_DUPFD_CLOEXEC, 3);
    elf_close(&debug);
    elf_close(&elf);
    return file;
}

static void add_function(struct buffer *out, const struct link_map *map, uintptr_t body,
                         uintptr_t caller) {
    char program[4096] = {0};
    const char *path = *map->l_name ? map->l_name : realpath("/proc/self/exe", program);
    struct known_file *file = files;
    while (file->map && file->map != map && file < files + MAX_FILES - 1) {
        file++;
    }
    int descriptor = path ? open_symbols(path) : -1;
    if (file->map != map) {
        if (file->map) {
            elf_close(&file->elf);
        }
        file->map = map;
        elf_open(&file->elf, descriptor);
    }
    file->elf.file = descriptor;
    struct buffer raw = {0};
    /* gcc names the body after the function that it came from. clang's names may begin with a dot
     * instead, and a stripped library has only the names of what it exports. */
    if (elf_add_function_name(&file->elf, body, &raw) && starts_with(buffer_text(&raw), ".")) {
        buffer_truncate(&raw, 0);
    }
    if (raw.length > 0 || elf_add_function_name(&file->elf, caller, &raw)) {
        add_demangled(out, buffer_text(&raw));
    } else {
        buffer_printf(out, "%s+0x%zx", path && strrchr(path, '/') ? strrchr(path, '/') + 1 : "",
                      (size_t)body);
    }
    buffer_free(&raw);
    close(descriptor);
    file->elf.file = -1;
}

static const lap_name *look_up(const void *body, const void *caller, const char *source) {
    Dl_info info;
    struct link_map *map = NULL;
    struct buffer text = {0};
    buffer_add_text(&text, REGION_PREFIX);
    const char *function = source && *source ? strchr(source + 1, ';') : NULL;
    if (function && !starts_with(function, ";unknown;")) {
        buffer_add(&text, function + 1, strcspn(function + 1, ";"));
    } else if (dladdr1(body, &info, (void **)&map, RTLD_DL_LINKMAP) && map) {
        add_function(&text, map, (uintptr_t)body - map->l_addr, (uintptr_t)caller - map->l_addr);
    }
    buffer_add_text(&text, "]");
    const lap_name *name = name_from_string(buffer_text(&text));
    buffer_free(&text);
    return name;
}

const lap_name *region_name(const void *body, const void *caller, const char *source) {
    uint32_t hash = hash_pair((uintptr_t)body, 0);
    for (uint32_t probe = 0; probe < MAX_PROBES; probe++) {
        struct slot *slot = &slots[(hash + probe) % SLOTS];
        /* Nothing waits for the lock, which a forked child may have inherited. */
        if (!ACQUIRE(slot->body) && pthread_mutex_trylock(&lock) == 0) {
            int saved_errno = errno;
            if (!LOAD(slot->body)) {
                PUBLISH(slot->name, look_up(body, caller, source));
                PUBLISH(slot->body, body);
            }
            pthread_mutex_unlock(&lock);
            errno = saved_errno;
        }
        if (ACQUIRE(slot->body) == body) {
            return ACQUIRE(slot->name);
        }
    }
    return name_from_string(REGION_PREFIX "region]");
}

void region_names_forget(void) {
    if (pthread_mutex_trylock(&lock) != 0) {
        return;
    }
    for (size_t i = 0; i < SLOTS; i++) {
        STORE(slots[i].body, NULL);
    }
    for (struct known_file *file = files; file < files + MAX_FILES && file->map; file++) {
        elf_close(&file->elf);
        file->map = NULL;
    }
    pthread_mutex_unlock(&lock);
}
