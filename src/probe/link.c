#include "probe/link.h"

#include <errno.h>
#include <unistd.h>

#include "base/environment.h"

int link_join(const char *address, int arena_descriptor) {
    int connection = channel_connect(address);
    if (connection < 0) {
        return errno;
    }
    struct message join = {.kind = MESSAGE_JOIN,
                           .parent_pid = getppid(),
                           .rank = environment_rank(),
                           .launcher = environment_launcher()};
    errno = EBADF;
    int error =
        arena_descriptor >= 0 && channel_send(connection, join, arena_descriptor) ? 0 : errno;
    close(connection);
    return error;
}

bool link_is_alive(const char *address) {
    int connection = channel_connect(address);
    if (connection >= 0) {
        close(connection);
    }
    return connection >= 0 || errno != ECONNREFUSED;
}
