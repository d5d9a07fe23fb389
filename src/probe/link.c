#include "probe/link.h"

#include <errno.h>
#include <unistd.h>

#include "base/environment.h"

int link_join(const char *address, int arena_descriptor) {
    struct message join = {.kind = MESSAGE_JOIN,
                           .parent_pid = getppid(),
                           .rank = environment_rank(),
                           .launcher = environment_launcher()};
    if (arena_descriptor < 0) {
        return link_is_alive(address) ? EBADF : ECONNREFUSED;
    }
    return channel_tell(address, join, arena_descriptor) < 0 ? errno : 0;
}

bool link_is_alive(const char *address) {
    int connection = channel_connect(address);
    if (connection >= 0) {
        close(connection);
    }
    return connection >= 0 || errno != ECONNREFUSED;
}
