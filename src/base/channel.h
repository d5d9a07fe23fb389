/* The messages between a job and its recorder, over an abstract Unix socket. Each side talks only
 * to processes of its own user.
 *
 * Ownership: the caller closes the descriptors. Threading: no state.
 * Failure: -1 or false, with errno set. Nothing here blocks.
 */
#ifndef LAPTIME_BASE_CHANNEL_H
#define LAPTIME_BASE_CHANNEL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ADDRESS_VARIABLE "LAPTIME_RECORDER"
#define RECORDER_GONE "the recorder ended early, so the recording stops here. The job goes on"
#define RECORDER_STUCK "the recorder has not finished, so the recording may lack its end"

enum { ADDRESS_SIZE = 64, VERSION_SIZE = 16, CHANNEL_BACKLOG = 4096 };

enum message_kind {
    MESSAGE_JOIN,
    MESSAGE_LEAVE, /* from a recorder: it goes on without the command */
    MESSAGE_STOP,
    MESSAGE_MEMORY, /* between a recorder and its parent: that of the process `subject` */
    MESSAGE_CAPTURES,
    MESSAGE_CALLS
};

struct message {
    char version[VERSION_SIZE]; /* the arena's layout may change with it */
    enum message_kind kind;
    int32_t sender;     /* as the kernel tells the receiver; 0 if unknown */
    int32_t descriptor; /* the sender's number for the one that it has for the receiver, or -1 */
    int32_t subject;
    int32_t parent_pid;
    int32_t rank;
    int32_t launcher;
    int32_t world_size;
    int32_t restart_count;
    int32_t is_forked;
    int32_t wait_status; /* of the job, with MESSAGE_STOP; -1 if it goes on */
};

/* The kernel lets a user have only `ulimit -n` descriptors on their way at once, and the job needs
 * some for itself. So ours wait in a short queue of their own. Once that is full, messages go
 * without them, and the recorder takes them from /proc. */
struct listeners {
    int plain;
    int with_descriptors;
};

/* A message that says who the calling process is. */
struct message channel_introduction(enum message_kind kind);

/* Writes a name that nothing else has. */
void channel_new_address(char address[ADDRESS_SIZE]);

bool channel_listen(const char *address, struct listeners *listeners);
void channel_close_listeners(struct listeners listeners);

/* -1 if nobody is waiting. Another user's connections are closed. */
int channel_accept(int listener);

int channel_connect(const char *address);

/* `attached` is a descriptor to pass, or -1. */
bool channel_send(int connection, struct message message, int attached);

/* Connects, sends and hangs up. Gives the process that listens, 0 if that is unknown, or -1. */
pid_t channel_tell(const char *address, struct message message, int attached);

/* errno is EPROTO for a message from another version of laptime. */
bool channel_receive(int connection, struct message *message, int *attached);

#endif
