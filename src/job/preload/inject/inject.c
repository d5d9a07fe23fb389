/* What NVTX and the CUDA driver load into a job: it turns the job's own NVTX ranges into sections,
 * and tells the probe when CUDA starts. It is a separate library because NVTX loads by path, which
 * could load a second copy of liblaptime. This one links to the job's copy by name.
 *
 * Unlike in an imported trace, a name is taken as it is, even with a number in it. A range that
 * is marked by start and end calls, in place of push and pop, is timed only if both are on one
 * thread. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "job/api/binding.h"

#define EXPORTED __attribute__((visibility("default")))

enum { MAX_DEPTH = 256, MAX_WIDE_NAME = 256 };

/* NOLINTBEGIN(misc-use-internal-linkage): NVTX and the driver look these up by name */
EXPORTED int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);
EXPORTED int InitializeInjection(void);
/* NOLINTEND(misc-use-internal-linkage) */

static _Atomic(const struct binding *) binding;

/* The thread's pushed ranges. The handle that we give NVTX for a domain is its interned name. */
static _Thread_local struct {
    size_t depth;
    struct range {
        const lap_name *domain;
        const lap_name *name;
    } ranges[MAX_DEPTH];
} pushed;

/* torch's emit_nvtx puts each call's number and shapes in the name. */
static const lap_name *intern(const char *text) {
    text = text && *text ? text : "[unnamed]";
    const char *numbered = strstr(text, ", seq = ");
    numbered = numbered ? numbered : strstr(text, ", op_id = ");
    return LOAD(binding)->name_intern(text, numbered ? (size_t)(numbered - text) : strlen(text));
}

static const lap_name *intern_wide(const wchar_t *text) {
    char narrow[MAX_WIDE_NAME] = {0};
    for (size_t i = 0; text && text[i] && i + 1 < sizeof narrow; i++) {
        narrow[i] = (char)(text[i] > 0 && text[i] < 128 ? text[i] : '?');
    }
    return intern(narrow);
}

static const lap_name *name_of(const nvtxEventAttributes_t *event) {
    switch (event ? event->messageType : NVTX_MESSAGE_UNKNOWN) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return intern(event->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE:
        return intern_wide(event->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return event->message.registered ? (const lap_name *)event->message.registered
                                         : intern(NULL);
    default:
        return intern(NULL);
    }
}

/* NVIDIA's libraries mark their every call, and those ranges are not the program's sections. */
static bool is_of_library(const lap_name *domain) {
    static const char *const libraries[] = {"NCCL",     "CCCL",   "cuBLAS",   "cuDNN",
                                            "cuSPARSE", "cuFile", "TensorRT", "TSL"};
    bool is_library = false;
    for (size_t i = 0; domain && i < COUNT_OF(libraries); i++) {
        is_library |= starts_with(domain->text, libraries[i]);
    }
    return is_library;
}

static int push(const lap_name *domain, const lap_name *name) {
    if (pushed.depth < MAX_DEPTH) {
        pushed.ranges[pushed.depth] = (struct range){domain, name};
        LOAD(binding)->section_begin(name, NULL);
    }
    return (int)pushed.depth++;
}

static int pop(const lap_name *domain) {
    if (pushed.depth > MAX_DEPTH) {
        return (int)--pushed.depth;
    }
    for (size_t at = pushed.depth; at-- > 0;) {
        if (pushed.ranges[at].domain == domain) {
            LOAD(binding)->section_end(pushed.ranges[at].name);
            memmove(&pushed.ranges[at], &pushed.ranges[at + 1],
                    (--pushed.depth - at) * sizeof(struct range));
            return (int)at;
        }
    }
    return NVTX_NO_PUSH_POP_TRACKING;
}

/* A start/end range may end in any order and on any thread, so it becomes a found section, which
 * ends without a warning when its step does. */
static nvtxRangeId_t start(const lap_name *name) {
    return LOAD(binding)->found_begin(name, WORK_NONE) ? (uintptr_t)name : 0;
}

static void end_range(nvtxRangeId_t id) {
    if (id) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        LOAD(binding)->found_end((const lap_name *)(uintptr_t)id, END_COUNTED);
    }
}

static int push_text(const char *text) { return push(NULL, intern(text)); }
static int push_wide(const wchar_t *text) { return push(NULL, intern_wide(text)); }
static int push_event(const nvtxEventAttributes_t *event) { return push(NULL, name_of(event)); }
static int pop_range(void) { return pop(NULL); }
static nvtxRangeId_t start_text(const char *text) { return start(intern(text)); }
static nvtxRangeId_t start_wide(const wchar_t *text) { return start(intern_wide(text)); }
static nvtxRangeId_t start_event(const nvtxEventAttributes_t *event) {
    return start(name_of(event));
}

static int push_in(const lap_name *domain, const nvtxEventAttributes_t *event) {
    return is_of_library(domain) ? NVTX_NO_PUSH_POP_TRACKING : push(domain, name_of(event));
}

static nvtxRangeId_t start_in(const lap_name *domain, const nvtxEventAttributes_t *event) {
    return is_of_library(domain) ? 0 : start(name_of(event));
}

static void end_in(const lap_name *domain, nvtxRangeId_t id) {
    (void)domain;
    end_range(id);
}

static const lap_name *register_text(const lap_name *domain, const char *text) {
    return intern(is_of_library(domain) ? NULL : text);
}

static const lap_name *register_wide(const lap_name *domain, const wchar_t *text) {
    (void)domain;
    return intern_wide(text);
}

static const struct {
    NvtxCallbackModule module;
    unsigned id;
    NvtxFunctionPointer function;
} handlers[] = {
#define CORE(id, function)                                                                         \
    {NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_##id, (NvtxFunctionPointer)(function)}
#define CORE2(id, function)                                                                        \
    {NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_##id, (NvtxFunctionPointer)(function)}
    CORE(RangePushA, push_text),
    CORE(RangePushW, push_wide),
    CORE(RangePushEx, push_event),
    CORE(RangePop, pop_range),
    CORE(RangeStartA, start_text),
    CORE(RangeStartW, start_wide),
    CORE(RangeStartEx, start_event),
    CORE(RangeEnd, end_range),
    CORE2(DomainRangePushEx, push_in),
    CORE2(DomainRangePop, pop),
    CORE2(DomainRangeStartEx, start_in),
    CORE2(DomainRangeEnd, end_in),
    CORE2(DomainRegisterStringA, register_text),
    CORE2(DomainRegisterStringW, register_wide),
    CORE2(DomainCreateA, intern),
    CORE2(DomainCreateW, intern_wide),
};

static bool bind(void) {
    STORE(binding, lap_private_binding(LAP_VERSION));
    return LOAD(binding) != NULL;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    if (!callbacks || !bind()) {
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        NvtxFunctionTable table = NULL;
        unsigned size = 0;
        if (callbacks->GetModuleFunctionTable(handlers[i].module, &table, &size) &&
            handlers[i].id < size && table[handlers[i].id]) {
            *table[handlers[i].id] = handlers[i].function;
        }
    }
    return 1;
}

int InitializeInjection(void) {
    if (bind()) {
        LOAD(binding)->gpu_note_cuda_starts();
    }
    return 1;
}
