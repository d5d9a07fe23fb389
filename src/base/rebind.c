#include "base/rebind.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(performance-no-int-to-ptr) */

#if defined(__x86_64__)
enum { CALL_ENTRY = R_X86_64_JUMP_SLOT, ADDRESS_ENTRY = R_X86_64_GLOB_DAT };
#else
enum { CALL_ENTRY = R_AARCH64_JUMP_SLOT, ADDRESS_ENTRY = R_AARCH64_GLOB_DAT };
#endif

static bool is_definition(void *address) {
    Dl_info info;
    const Elf64_Sym *symbol = NULL;
    return address && dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) &&
           (!symbol || symbol->st_shndx != SHN_UNDEF);
}

struct library_name {
    size_t index;
    char path[4096];
};

static int copy_name(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    struct library_name *name = context;
    *(char *)mempcpy(name->path, library->dlpi_name,
                     strnlen(library->dlpi_name, sizeof name->path - 1)) = '\0';
    return name->index-- == 0;
}

static void *defined_by(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *found = library ? dlsym(library, name) : NULL;
    Dl_info info;
    bool is_own = found && dladdr(found, &info) && strcmp(info.dli_fname, path) == 0;
    if (library) {
        dlclose(library);
    }
    return is_own ? found : NULL;
}

/* dlsym alone misses a library that was loaded privately. And in an executable that is not
 * position-independent it may give a stub, which jumps through the very entry that gets changed. */
void *find_definition(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    found = is_definition(found) ? found : NULL;
    struct library_name library;
    for (size_t i = 1; !found && (library.index = i, dl_iterate_phdr(copy_name, &library)); i++) {
        found = defined_by(library.path, name);
    }
    dlerror();
    return found;
}

struct image {
    const struct dl_phdr_info *library;
    const Elf64_Sym *symbols;
    const char *names;
    uintptr_t read_only_from;
    uintptr_t read_only_to;
};

struct rebinding_pass {
    const struct rebinding *list;
    size_t count;
    enum rebind_mode mode;
    uint64_t loads;
    uintptr_t page_size;
    struct rebind_progress done;
    struct rebind_progress seen;
};

static bool holds(const struct dl_phdr_info *library, const void *address) {
    bool found = false;
    for (size_t i = 0; address && i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        found |= segment->p_type == PT_LOAD &&
                 (uintptr_t)address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    }
    return found;
}

static void set_entry(const struct rebinding_pass *pass, const struct image *image, void **entry,
                      void *value) {
    uintptr_t page = (uintptr_t)entry & ~(pass->page_size - 1);
    bool is_read_only = page >= image->read_only_from && page < image->read_only_to;
    if (!is_read_only || mprotect((void *)page, pass->page_size, PROT_READ | PROT_WRITE) == 0) {
        __atomic_store_n(entry, value, __ATOMIC_RELEASE);
    }
    if (is_read_only) {
        mprotect((void *)page, pass->page_size, PROT_READ);
    }
}

static void rebind_entry(const struct rebinding_pass *pass, const struct image *image,
                         const Elf64_Rela *relocation) {
    void **entry = (void **)(image->library->dlpi_addr + relocation->r_offset);
    void *target = __atomic_load_n(entry, __ATOMIC_RELAXED);
    const Elf64_Sym *symbol = &image->symbols[ELF64_R_SYM(relocation->r_info)];
    bool is_unresolved = pass->mode == REBIND_ALL &&
                         ELF64_R_TYPE(relocation->r_info) == CALL_ENTRY &&
                         holds(image->library, target) && symbol->st_shndx == SHN_UNDEF;
    const char *name = is_unresolved ? image->names + symbol->st_name : "";
    for (const struct rebinding *each = pass->list; each < pass->list + pass->count; each++) {
        bool matches =
            pass->mode == REBIND_BACK
                ? target == each->to
                : target == each->from || (is_unresolved && each->from && *name == *each->name &&
                                           !strcmp(name, each->name));
        if (matches && each->from && !holds(image->library, each->spared[0]) &&
            !holds(image->library, each->spared[1])) {
            set_entry(pass, image, entry, pass->mode == REBIND_BACK ? each->from : each->to);
            return;
        }
    }
}

static uintptr_t dynamic_value(const Elf64_Dyn *dynamic, int64_t tag) {
    while (dynamic->d_tag != DT_NULL && dynamic->d_tag != tag) {
        dynamic++;
    }
    return dynamic->d_tag == tag ? dynamic->d_un.d_val : 0;
}

/* The loader has added the library's address to most of these, but not to the kernel's vDSO's. */
static const void *dynamic_address(const struct dl_phdr_info *library, const Elf64_Dyn *dynamic,
                                   int64_t tag) {
    uintptr_t value = dynamic_value(dynamic, tag);
    return (const void *)(value && value < library->dlpi_addr ? value + library->dlpi_addr : value);
}

static void rebind_table(const struct rebinding_pass *pass, const struct image *image,
                         const Elf64_Rela *table, size_t first, size_t bytes) {
    for (size_t i = first; table && i < bytes / sizeof *table; i++) {
        uint32_t type = ELF64_R_TYPE(table[i].r_info);
        if (type == CALL_ENTRY || type == ADDRESS_ENTRY) {
            rebind_entry(pass, image, &table[i]);
        }
    }
}

static int rebind_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    struct rebinding_pass *pass = context;
    if (library->dlpi_adds != pass->loads) {
        return 1;
    }
    /* New libraries come last in the list, but one that is unloaded moves the others up. */
    pass->seen.unloads = library->dlpi_subs;
    if (pass->seen.libraries++ < pass->done.libraries && pass->done.unloads == library->dlpi_subs) {
        return 0;
    }
    struct image image = {.library = library};
    const Elf64_Dyn *dynamic = NULL;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        dynamic = segment->p_type == PT_DYNAMIC ? (const Elf64_Dyn *)start : dynamic;
        if (segment->p_type == PT_GNU_RELRO) {
            image.read_only_from = start & ~(pass->page_size - 1);
            image.read_only_to = (start + segment->p_memsz) & ~(pass->page_size - 1);
        }
    }
    /* With text relocations, an entry could lie in a segment that is not writable. */
    if (dynamic && !(dynamic_value(dynamic, DT_FLAGS) & DF_TEXTREL)) {
        image.symbols = dynamic_address(library, dynamic, DT_SYMTAB);
        image.names = dynamic_address(library, dynamic, DT_STRTAB);
        rebind_table(pass, &image, dynamic_address(library, dynamic, DT_JMPREL), 0,
                     dynamic_value(dynamic, DT_PLTRELSZ));
        rebind_table(pass, &image, dynamic_address(library, dynamic, DT_RELA),
                     dynamic_value(dynamic, DT_RELACOUNT), dynamic_value(dynamic, DT_RELASZ));
    }
    return 0;
}

/* NOLINTEND(performance-no-int-to-ptr) */

static int read_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(uint64_t *)loads = library->dlpi_adds;
    return 1;
}

uint64_t count_loads(void) {
    uint64_t loads = 0;
    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

/* A library is listed before the loader has filled its table. dlopen waits for any load that is
 * under way, so if none has begun since, every listed library is complete. */
static bool run_pass(struct rebinding_pass *pass) {
    pass->loads = count_loads();
    pass->page_size = (uintptr_t)getpagesize();
    void *program = dlopen(NULL, RTLD_LAZY);
    return program && dlclose(program) == 0 && dl_iterate_phdr(rebind_library, pass) == 0;
}

bool rebind(const struct rebinding *list, size_t count, enum rebind_mode mode) {
    return run_pass(&(struct rebinding_pass){list, count, .mode = mode});
}

bool rebind_new(const struct rebinding *list, size_t count, struct rebind_progress *progress) {
    struct rebinding_pass pass = {list, count, REBIND_ALL, .done = *progress};
    bool is_whole = run_pass(&pass);
    *progress = is_whole ? pass.seen : *progress;
    return is_whole;
}

static int path_has(struct dl_phdr_info *library, size_t size, void *part) {
    (void)size;
    return strstr(library->dlpi_name, part) != NULL;
}

bool has_loaded(const char *part_of_path) {
    return dl_iterate_phdr(path_has, (void *)part_of_path) != 0;
}
