#include "base/channel.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "laptime.h"

enum { BACKLOG = 4096 };

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

void channel_new_address(char address[ADDRESS_SIZE]) {
    unsigned long long random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random) {
        random = (unsigned long long)time(NULL);
    }
    (void)snprintf(address, ADDRESS_SIZE, "%d-%016llx", getpid(), random);
}

static int open_socket(const char *address, bool listens) {
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    int length = snprintf(place.sun_path + 1, sizeof place.sun_path - 1, "laptime-%.*s",
                          ADDRESS_SIZE, address);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int own = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (own < 0) {
        return -1;
    }
    bool ready = listens
                     ? bind(own, (struct sockaddr *)&place, size) == 0 && listen(own, BACKLOG) == 0
                     : connect(own, (struct sockaddr *)&place, size) == 0 && channel_peer(own) >= 0;
    if (!ready) {
        int error = errno;
        close(own);
        errno = error;
    }
    return ready ? own : -1;
}

int channel_listen(const char *address) { return open_socket(address, true); }

int channel_connect(const char *address) { return open_socket(address, false); }

pid_t channel_peer(int connection) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return -1;
    }
    errno = EACCES;
    return peer.uid == geteuid() ? peer.pid : -1;
}

bool channel_send(int connection, struct message message, int attached) {
    (void)snprintf(message.version, sizeof message.version, "%s", LAP_VERSION);
    struct iovec body = {&message, sizeof message};
    struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};
    union one_descriptor control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                                               .cmsg_level = SOL_SOCKET,
                                               .cmsg_type = SCM_RIGHTS}};
    if (attached >= 0) {
        memcpy(control.bytes + CMSG_LEN(0), &attached, sizeof attached);
        packet.msg_control = &control;
        packet.msg_controllen = sizeof control;
    }
    return sendmsg(connection, &packet, MSG_NOSIGNAL) == sizeof message;
}

pid_t channel_tell(const char *address, struct message message, int attached) {
    int connection = channel_connect(address);
    if (connection < 0) {
        return -1;
    }
    pid_t peer = channel_peer(connection);
    peer = channel_send(connection, message, attached) ? peer : -1;
    int error = errno;
    close(connection);
    errno = error;
    return peer;
}

bool channel_receive(int connection, struct message *message, int *attached) {
    struct iovec body = {message, sizeof *message};
    union one_descriptor control = {0};
    struct msghdr packet = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t length = recvmsg(connection, &packet, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    *attached = -1;
    if (length < 0) {
        return false;
    }
    if (control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof(int))) {
        memcpy(attached, control.bytes + CMSG_LEN(0), sizeof *attached);
    }
    if (length == sizeof *message && strncmp(message->version, LAP_VERSION, VERSION_SIZE) == 0) {
        return true;
    }
    if (*attached >= 0) {
        close(*attached);
    }
    errno = length == 0 ? ECONNRESET : EPROTO;
    return false;
}
