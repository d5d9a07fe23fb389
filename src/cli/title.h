/* What ps shows as this process's command.
 *
 * Ownership: it overwrites the strings of argv. Threading: main thread. Failure: none.
 */
#ifndef LAPTIME_CLI_TITLE_H
#define LAPTIME_CLI_TITLE_H

/* Before anything changes the list. */
void note_arguments(int count, char **arguments);

/* Replaces the argument `first` and all after it. */
void show_title(char *first, const char *title);

#endif
