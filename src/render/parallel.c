#include "render/parallel.h"

#include "analysis/parallel.h"
#include "base/units.h"
#include "render/json_writer.h"

static const struct balance *balance_of(const struct profile *profile, uint32_t loop) {
    return loop ? &profile->nodes.items[loop].loop->balance : &profile->balance;
}

static double serial_share(struct thread_use use) {
    return fmax(1 - use.regions_s / use.whole_s, 0);
}

void add_rank_efficiency(struct buffer *out, const struct profile *profile, uint32_t loop) {
    const struct balance *balance = balance_of(profile, loop);
    if (!balance->is_known) {
        return;
    }
    buffer_add_text(out, "Parallel efficiency is ");
    add_share(out, balance->useful_s / balance->runtime_s);
    buffer_add_text(out, ": load balance ");
    add_share(out, balance->useful_s / balance->most_useful_s);
    buffer_add_text(out, ", and communication efficiency ");
    add_share(out, balance->most_useful_s / balance->runtime_s);
    buffer_add_text(out, ".");
    if (balance->is_replayed) {
        buffer_add_text(out,
                        balance->may_miss_waits ? " A rank spends at least " : " A rank spends ");
        add_duration(out, balance->wait_s);
        buffer_add_text(out, " waiting for later ones, and ");
        buffer_add_text(out, balance->may_miss_waits ? "at most " : "");
        add_duration(out, balance->transfer_s);
        buffer_add_text(out, " moving data.");
    }
}

void add_thread_efficiency(struct buffer *out, const struct profile *profile, uint32_t loop) {
    struct thread_use use = thread_use_in(profile, loop);
    if (use.threads > 0) {
        buffer_printf(out, "With %.0f OpenMP threads, ", use.threads);
        add_share(out, serial_share(use));
        buffer_add_text(out, " of the time is serial, and they wait at barriers for ");
        add_share(out, use.wait_s / use.whole_s);
        buffer_add_text(out, ".");
    }
}

void json_parallel(struct buffer *out, const struct profile *profile, uint32_t loop) {
    const struct balance *balance = balance_of(profile, loop);
    buffer_printf(out, ", \"efficiency\": %s", balance->is_known ? "{" : "null");
    if (balance->is_known) {
        json_seconds(out, "parallel", balance->useful_s / balance->runtime_s);
        json_seconds(out, "load_balance", balance->useful_s / balance->most_useful_s);
        json_seconds(out, "communication", balance->most_useful_s / balance->runtime_s);
        json_seconds(out, "wait_s", balance->is_replayed ? balance->wait_s : NAN);
        json_seconds(out, "transfer_s", balance->is_replayed ? balance->transfer_s : NAN);
        buffer_add_text(out, "}");
    }
    struct thread_use use = thread_use_in(profile, loop);
    buffer_printf(out, ", \"openmp\": %s", use.threads > 0 ? "{" : "null");
    if (use.threads > 0) {
        json_number(out, "threads", use.threads);
        json_seconds(out, "serial_share", serial_share(use));
        json_seconds(out, "wait_s", use.wait_s);
        buffer_add_text(out, "}");
    }
}
