/* Merges native and Python frames into one stack. They are ordered by their addresses on the C
 * stack, since a stripped or inlined interpreter has no function names to go by.
 *
 * The interpreter's own frames are hidden, except where no Python code runs. Functions in C++,
 * Fortran, Rust and Numba get their names from the source. */
#include <stdio.h>

#include "base/demangle.h"
#include "base/libraries.h"
#include "collect/sampler/state.h"

enum { MIN_MAP_AGE_NS = 50 * NS_PER_MS, MAX_MAP_AGE_NS = 2 * NS_PER_S };

struct stack_source {
    const struct capture *capture;
    struct reader live; /* beyond the capture are the outer frames, which seldom change */
};

static bool read_stack(void *context, uint64_t address, void *out, size_t size) {
    const struct stack_source *source = context;
    const struct capture *capture = source->capture;
    uint64_t within = capture ? address - capture->stack_start : 0;
    if (capture && within < capture->stack_size && size <= capture->stack_size - within) {
        memcpy(out, (const char *)capture->stack + within, size);
        return true;
    }
    return source->live.read(source->live.context, address, out, size);
}

struct named_frame name_native(struct stacks *stacks, const struct native_frame *frame) {
    struct image *image = frame->image;
    struct site *site = image ? image_site(image, frame->address) : NULL;
    uint32_t guessed = frame->is_guessed ? LINE_GUESSED : 0;
    if (!site) {
        return (struct named_frame){
            stacks_name_symbol(stacks, SYMBOL_NATIVE, "[generated code]", "", 0), guessed, 0};
    }
    image_find_lines(image);
    bool has_lines =
        image->stamped_path.length > 0 && site->function && frame->address < MAX_LINE_ADDRESS;
    if (site->symbol == 0) {
        struct buffer raw = {0};
        struct buffer name = {0};
        if (elf_add_function_name(image->has_debug_file ? &image->debug : &image->elf,
                                  frame->address, &raw)) {
            add_demangled(&name, buffer_text(&raw));
        } else {
            buffer_printf(&name, site->function ? "%s+0x%llx" : "%s+?", image_name(image),
                          (unsigned long long)site->function);
        }
        site->symbol =
            stacks_name_symbol(stacks, SYMBOL_NATIVE, buffer_text(&name),
                               has_lines ? buffer_text(&image->stamped_path) : image->path,
                               has_lines ? (uint32_t)site->function : 0);
        buffer_free(&raw);
        buffer_free(&name);
    }
    return (struct named_frame){site->symbol,
                                guessed | (has_lines ? 2 * (uint32_t)frame->address : 0), 0};
}

static struct named_frame name_in(struct target *target, const struct native_frame *frame) {
    struct stacks *stacks = target->sampler->options.stacks;
    const char *name =
        frame->image || target->threads.count == 0
            ? NULL
            : perf_map_name(&target->perf_map, target->pid, target->threads.items[0].inner_id,
                            frame->address, target->sampler->now);
    return name ? (struct named_frame){.symbol =
                                           stacks_name_symbol(stacks, SYMBOL_NATIVE, name, "", 0)}
                : name_native(stacks, frame);
}

/* A wait may give its core away through the C library. */
static bool is_at_barrier(const struct native_stack *native) {
    for (size_t i = 0; i < native->count && native->frames[i].image; i++) {
        const struct image *image = native->frames[i].image;
        if (!starts_with(image_name(image), "libc.") && *image->path != '[') {
            return is_openmp_library(image->path);
        }
    }
    return false;
}

static bool is_startup_code(const struct native_frame *frame) {
    static const char *const starts[] = {"libc.", "libc-", "libpthread", "python"};
    bool found = false;
    for (size_t i = 0; frame->image && i < COUNT_OF(starts); i++) {
        found |= strncmp(image_name(frame->image), starts[i], strlen(starts[i])) == 0;
    }
    return found;
}

/* Counts the frames without the outermost start-up code, which every program or thread has. */
static size_t count_worth_showing(const struct native_stack *native,
                                  const struct frame_list *python) {
    uint64_t outermost = python->count > 0 ? python->frames[python->count - 1].anchor : 0;
    size_t count = native->count;
    while (native->is_whole && count > 1 && native->frames[count - 1].stack_start > outermost &&
           (count == native->count || is_startup_code(&native->frames[count - 1]))) {
        count--;
    }
    return count;
}

/* Adds the Python frames, from `next` on, whose call of the interpreter lies below the stack
 * address `end`. Returns the index of the first frame that it did not add. */
static uint32_t add_python_below(struct frame_list *merged, const struct frame_list *python,
                                 uint32_t next, uint64_t end) {
    for (uint32_t last = next; last < python->count; last++) {
        uint64_t anchor = python->frames[last].anchor;
        if (anchor >= end) {
            break;
        }
        while ((anchor != 0 || end == UINT64_MAX) && next <= last) {
            merged->frames[merged->count++] = python->frames[next++];
        }
    }
    return next;
}

static bool has_anchor_from(const struct frame_list *python, uint32_t next) {
    while (next < python->count && python->frames[next].anchor == 0) {
        next++;
    }
    return next < python->count;
}

static void merge(struct target *target) {
    struct sampler *sampler = target->sampler;
    const struct native_stack *native = &sampler->native;
    const struct frame_list *python = &sampler->python_frames;
    struct frame_list *merged = &sampler->merged_frames;
    merged->count = 0;
    merged->call = python->call;
    merged->is_cut = python->count > 0 ? python->is_cut : !native->is_whole;
    uint32_t next = 0;
    for (size_t i = 0, count = count_worth_showing(native, python); i < count; i++) {
        const struct native_frame *frame = &native->frames[i];
        next = add_python_below(merged, python, next, frame->stack_start);
        bool is_interpreter = python->count > 0 && frame->image == target->python.image;
        if (is_interpreter && python->is_cut && !has_anchor_from(python, next)) {
            break; /* the Python frames that belong here were cut off */
        }
        bool is_hook = i > 0 && frame->image && is_laptime_library(frame->image->path);
        if (!is_interpreter && !is_hook) {
            merged->frames[merged->count++] = name_in(target, frame);
        }
    }
    add_python_below(merged, python, next, UINT64_MAX);
}

uint32_t merged_stack(struct target *target, struct thread *thread, struct registers registers,
                      const struct capture *capture) {
    struct sampler *sampler = target->sampler;
    struct stack_source source = {capture, view_reader(&thread->view)};
    struct unwinding unwinding = {&target->map, {read_stack, &source}};
    unwind(&sampler->native, &unwinding, registers);
    if (sampler->now >= target->map_read_at +
                            (sampler->native.met_unmapped_code ? MIN_MAP_AGE_NS : MAX_MAP_AGE_NS)) {
        target_read_map(target);
        unwind(&sampler->native, &unwinding, registers);
    }
    merge(target);
    sampler->is_at_barrier = is_at_barrier(&sampler->native);
    return store_stack(sampler, thread, &sampler->merged_frames,
                       sampler->native.count == 0 ? sampler->no_native_stack : 0);
}
