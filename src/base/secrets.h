/* Hiding the tokens, keys and passwords in a command line. docs/recording.md has examples.
 *
 * Settings and paths stay, as in --max-tokens 512, --label-key label, --token-file PATH and
 * --revision HASH.
 *
 * Ownership: nothing is kept. Threading: no state.
 * Failure: when memory runs out, the buffer is marked as failed and gets no text.
 */
#pragma once

#include "base/buffer.h"

#define HIDDEN_SECRET "***"

/* Appends the words as one line, with secrets hidden. The values of secret environment variables
 * are hidden wherever they appear: those in `variables`, in this process's environment, and
 * assigned among the words. Both lists end in NULL. */
void add_command_without_secrets(struct buffer *out, char *const *words, char *const *variables);

/* Does the same for a line that is already joined, as in a recording. Unless `is_quoted`, a word
 * with spaces looks like several, so everything up to the next option is hidden with a secret. */
void add_line_without_secrets(struct buffer *out, const char *line, bool is_quoted);

/* Does the same for a string or a comment of a program. */
void add_text_without_secrets(struct buffer *out, const char *text, char *const *variables);

/* Returns whether an option, variable or field with that name and value holds a secret. */
bool is_secret(const char *name, size_t name_length, const char *value, size_t value_length);

/* Returns whether the word is in a list such as " one two ", ignoring case. */
bool is_among(const char *word, size_t length, const char *list);
