/* Finding NVIDIA's libraries among those that the job has loaded. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "gpu/modes.h"

struct search {
    const char *prefix;
    char path[4096];
};

static int matches(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    struct search *search = context;
    const char *slash = strrchr(library->dlpi_name, '/');
    if (!starts_with(slash ? slash + 1 : library->dlpi_name, search->prefix)) {
        return 0;
    }
    (void)snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

void *loaded_library(const char *prefix) {
    struct search search;
    search.prefix = prefix;
    return dl_iterate_phdr(matches, &search) ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

static int count_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = library->dlpi_adds;
    return 1;
}

bool cuda_is_loaded(void) {
    static _Atomic unsigned long long loads_seen;
    static atomic_bool is_loaded;
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (atomic_exchange(&loads_seen, loads) != loads && loaded_library("libcuda.so")) {
        STORE(is_loaded, true);
    }
    return LOAD(is_loaded);
}

bool find_functions(void *library, const struct wanted_function *wanted, size_t count) {
    bool has_all = library != NULL;
    for (size_t i = 0; has_all && i < count; i++) {
        void *address = dlsym(library, wanted[i].name);
        memcpy(wanted[i].function, (const void *)&address, sizeof address);
        has_all = address != NULL;
    }
    dlerror();
    return has_all;
}
