/* The parts of unwinding that are particular to aarch64. The link register of a blocked thread
 * is not known, so the caller of its innermost function may be missing. */
#include "collect/sampler/walker.h"

#if defined(__aarch64__)
#include <signal.h>
#include <string.h>

enum { LINK_REGISTER = 30 };

bool leads_to(const struct walker *walker, uint64_t target, uint64_t callee) {
    (void)walker;
    return target == callee;
}

bool ends_in_call(const struct walker *walker, const uint8_t code[8], uint64_t *target) {
    (void)walker;
    (void)target;
    uint32_t last;
    memcpy(&last, code + 4, sizeof last);
    return last >> 26 == 0x25 || (last & 0xFFFFFC1F) == 0xD63F0000; /* bl or blr */
}

/* The kernel's signal trampoline has no rules, so it is recognised by its two instructions. */
bool step_out_of_handler(struct walker *walker) {
    const struct reader *memory = &walker->unwinding->stack;
    struct registers *registers = &walker->registers;
    uint64_t saved = registers->values[STACK_REGISTER] + sizeof(siginfo_t) +
                     offsetof(ucontext_t, uc_mcontext.regs);
    uint64_t words[REGISTER_COUNT + 1];
    if (read_word(*memory, registers->pc) != 0xD4000001D2801168 ||
        !memory->read(memory->context, saved, words, sizeof words)) {
        return false;
    }
    memcpy(registers->values, words, sizeof registers->values);
    registers->pc = words[REGISTER_COUNT];
    registers->known = ALL_REGISTERS;
    walker->is_in_call = false;
    return true;
}

/* A PLT's stub leaves the link register alone. */
bool step_out_of_stub(struct walker *walker) {
    struct registers *registers = &walker->registers;
    if (walker->is_in_call || !(registers->known >> LINK_REGISTER & 1)) {
        return false;
    }
    registers->pc = registers->values[LINK_REGISTER] & ADDRESS_BITS;
    registers->known &= ~(1U << LINK_REGISTER);
    walker->is_in_call = true;
    return true;
}

/* A frame record may lie anywhere in its frame, so the return address's place says little. But the
 * saved frame pointer points to the caller's record, whose offset is in the caller's rules. */
uint64_t guess_stack_pointer(const struct frame_rules *rules, uint64_t at, uint64_t frame_pointer) {
    struct place record = rules->saved[FRAME_REGISTER];
    bool has_record =
        rules->frame.base == STACK_REGISTER && record.kind == PLACE_IN_MEMORY && frame_pointer > at;
    return has_record ? frame_pointer - (uint64_t)record.offset - (uint64_t)rules->frame.offset
                      : at + 8;
}
#endif
