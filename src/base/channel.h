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

enum { ADDRESS_SIZE = 64, VERSION_SIZE = 16 };

struct message {
    char version[VERSION_SIZE]; /* the arena's layout may change with it */
    enum {
        MESSAGE_JOIN,
        MESSAGE_LEAVE,
        MESSAGE_STOP,
        MESSAGE_MEMORY,
        MESSAGE_CAPTURES,
        MESSAGE_CALLS
    } kind;
    int32_t parent_pid;
    int32_t rank;
    int32_t launcher;
    int32_t wait_status; /* of the job, with MESSAGE_STOP; -1 if it goes on */
};

/* Writes a name that nothing else has. */
void channel_new_address(char address[ADDRESS_SIZE]);

int channel_listen(const char *address);
int channel_connect(const char *address);

/* The process at the other end; -1 if it is another user's. */
pid_t channel_peer(int connection);

/* `attached` is a descriptor to pass, or -1. */
bool channel_send(int connection, struct message message, int attached);

/* Connects, sends and hangs up. Gives the process that it reached, or -1. */
pid_t channel_tell(const char *address, struct message message, int attached);

bool channel_receive(int connection, struct message *message, int *attached);

#endif
