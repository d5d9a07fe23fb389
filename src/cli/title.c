#include "cli/title.h"

#include <stdio.h>
#include <string.h>

static const char *end_of_arguments;

void note_arguments(int count, char **arguments) {
    end_of_arguments = arguments[count - 1] + strlen(arguments[count - 1]) + 1;
}

void show_title(char *first, const char *title) {
    size_t room = (size_t)(end_of_arguments - first);
    memset(first, 0, room);
    (void)snprintf(first, room, "%s", title);
}
