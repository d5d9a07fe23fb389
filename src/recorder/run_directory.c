#include "recorder/run_directory.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "recording/files.h"

enum { LONGEST_NAME_PART = 100, MOST_NUMBERED = 100000 };

static const char *variable(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

void add_job_id_from_environment(struct buffer *out) {
    if (variable("SLURM_JOB_ID", NULL)) {
        buffer_printf(out, "%s.%s.%s", variable("SLURM_JOB_ID", ""),
                      variable("SLURM_STEP_ID", "batch"), variable("SLURM_RESTART_COUNT", "0"));
    } else if (variable("TORCHELASTIC_RUN_ID", NULL)) {
        /* Its id alone is often the word "none". */
        buffer_printf(out, "%s-%s-%s", variable("TORCHELASTIC_RUN_ID", ""),
                      variable("MASTER_ADDR", ""), variable("MASTER_PORT", ""));
    }
}

static void add_safe_name(struct buffer *out, const char *text, size_t length) {
    for (size_t i = 0; i < MIN_OF(length, LONGEST_NAME_PART); i++) {
        bool is_safe =
            isalnum((unsigned char)text[i]) || text[i] == '-' || (text[i] == '.' && i > 0);
        buffer_add(out, is_safe ? &text[i] : "_", 1);
    }
}

static void add_default_path(struct buffer *out, const struct directory_request *request,
                             int number) {
    const char *slash = strrchr(request->program, '/');
    const char *name = slash ? slash + 1 : request->program;
    size_t length = strlen(name);
    buffer_add_text(out, RUNS_DIRECTORY "/");
    add_safe_name(out, name,
                  length > 3 && strcmp(name + length - 3, ".py") == 0 ? length - 3 : length);
    char moment[32];
    struct tm parts;
    (void)strftime(moment, sizeof moment, "%Y%m%d-%H%M%S",
                   localtime_r(&(time_t){time(NULL)}, &parts));
    const char *label = *request->job_id ? request->job_id : moment;
    buffer_add_text(out, "-");
    add_safe_name(out, label, strlen(label));
    buffer_printf(out, number > 1 ? "-%d.lap" : ".lap", number);
}

/* Sets errno to EEXIST if the last part was there already. */
static bool make_directories(struct buffer *path) {
    for (size_t i = 1; i < path->length; i++) {
        if (path->bytes[i] == '/') {
            path->bytes[i] = '\0';
            mkdir(path->bytes, 0777);
            path->bytes[i] = '/';
        }
    }
    return mkdir(buffer_text(path), 0777) == 0;
}

static bool is_of_job(const struct stream *stream, const char *job_id) {
    return strncmp(stream->run.job_id, job_id, JOB_ID_SIZE - 1) == 0;
}

static const char IS_A_FILE[] = "is a file";

/* NULL if this recorder may write there. */
static const char *objection_to(const char *path, const char *job_id) {
    struct dirent **entries;
    int count = list_segments(path, &entries);
    bool is_file = count < 0 && errno == ENOTDIR;
    free_listing(entries, count);
    if (count <= 0) {
        return is_file ? IS_A_FILE : NULL;
    }
    struct recording recording = {0};
    bool is_same_job = recording_open(&recording, path) && *job_id;
    bool is_finished = recording.streams.count > 0;
    ARRAY_EACH (stream, recording.streams) {
        is_same_job &= is_of_job(stream, job_id);
        is_finished &= stream->status.is_final;
    }
    recording_close(&recording);
    if (is_finished) {
        return "holds a finished run";
    }
    return is_same_job ? NULL : "holds another job's run";
}

/* Another recorder of this job may have cleared the directory first, and begun to write. */
static bool is_of_peer(const char *segment, const char *job_id) {
    int file = *job_id ? open(segment, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0) {
        return false;
    }
    bool is_locked = flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(file);
    struct recording recording = {0};
    bool is_peers = is_locked && recording_open(&recording, segment) &&
                    is_of_job(recording.streams.items, job_id);
    recording_close(&recording);
    return is_peers;
}

/* Only segments: whatever else is there is the user's. */
void remove_segments(const char *path, const char *job_id) {
    struct dirent **entries;
    int count = list_segments(path, &entries);
    struct buffer name = {0};
    bool is_spared = false;
    for (int i = count - 1; i >= 0; i--) {
        buffer_truncate(&name, 0);
        buffer_printf(&name, "%s/%s", path, entries[i]->d_name);
        /* A recorder locks only its last segment, which speaks for the others. */
        is_spared = (is_spared && same_recorder(entries[i]->d_name, entries[i + 1]->d_name)) ||
                    is_of_peer(buffer_text(&name), job_id);
        if (!is_spared) {
            unlink(buffer_text(&name));
        }
    }
    buffer_free(&name);
    free_listing(entries, count);
}

lap_error claim_directory(const struct directory_request *request, struct buffer *result) {
    for (int number = 1;; number++) {
        buffer_truncate(result, 0);
        if (request->path) {
            buffer_add_text(result, request->path);
        } else {
            add_default_path(result, request, number);
        }
        if (make_directories(result)) {
            return LAP_OK;
        }
        if (errno != EEXIST || number == MOST_NUMBERED) {
            buffer_printf(result, " could not be made: %s", strerror(errno));
            return LAP_ERROR_RECORDER;
        }
        if (!request->path && !*request->job_id) {
            continue;
        }
        const char *objection = objection_to(buffer_text(result), request->job_id);
        bool is_file = objection == IS_A_FILE;
        if (objection && request->overwrite && !is_file) {
            remove_segments(buffer_text(result), request->job_id);
        } else if (objection && !request->path && request->may_number) {
            continue;
        } else if (objection) {
            buffer_printf(result, " %s. Choose another directory%s", objection,
                          is_file ? "" : ", or overwrite it");
            return LAP_ERROR_EXISTS;
        }
        return LAP_OK;
    }
}
