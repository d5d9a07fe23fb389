/* The `laptime` executable. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/ticks.h"
#include "cli/options.h"
#include "cli/title.h"
#include "laptime.h"

const struct verb *const all_verbs[] = {&run_verb,    &report_verb, &view_verb,     &compare_verb,
                                        &export_verb, &record_verb, &top_verb,      &dump_verb,
                                        &doctor_verb, &manual_verb, &recorder_verb, NULL};

static void print_usage(FILE *stream) {
    (void)fputs(
        "usage: laptime VERB [options]\n\nA profiler for training and simulation loops.\n\n",
        stream);
    for (size_t i = 0; all_verbs[i]; i++) {
        if (all_verbs[i]->name[0] != '_') {
            (void)fprintf(stream, "  %-8s %s\n", all_verbs[i]->name, all_verbs[i]->summary);
        }
    }
    (void)fputs("\nlaptime VERB --help has each one's options.\n", stream);
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(arguments[1], "--help") == 0 || strcmp(arguments[1], "-h") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(arguments[1], "--version") == 0) {
        puts("laptime " LAP_VERSION);
        return EXIT_SUCCESS;
    }
    ticks_init();
    note_arguments(count, arguments);
    for (size_t i = 0; all_verbs[i]; i++) {
        if (strcmp(arguments[1], all_verbs[i]->name) == 0) {
            return run_with_arguments(all_verbs[i], arguments + 2);
        }
    }
    fail_usage("there is no verb \"%s\". See laptime --help", arguments[1]);
}
