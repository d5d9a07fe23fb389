/* Hiding the tokens, keys and passwords in a command line. docs/recording.md has the rules.
 *
 * Ownership: nothing is kept. Threading: no state.
 * Failure: when memory runs out, the buffer is marked as failed and gets no text.
 */
#ifndef LAPTIME_BASE_SECRETS_H
#define LAPTIME_BASE_SECRETS_H

#include "base/buffer.h"

#define HIDDEN_SECRET "***"

/* Appends the words as one line. It also hides the values of secret variables wherever they stand:
 * the command's own, this process's, and those set among the words. Both lists end in a NULL. */
void add_command_without_secrets(struct buffer *out, char *const *words, char *const *variables);

/* For a line that is already joined, as in a recording. Unless `is_quoted`, a word with spaces
 * cannot be told from several, so a secret is taken to run on to the next option. */
void add_line_without_secrets(struct buffer *out, const char *line, bool is_quoted);

/* secret_names.c: whether the option, variable or field of that name holds a secret, if it has
 * that value. */
bool is_secret(const char *name, size_t name_length, const char *value, size_t value_length);

/* Whether the word is among those in the list, which has a space before and after each. Letter case
 * is ignored. */
bool is_among(const char *word, size_t length, const char *list);

#endif
