#include "cli/memory_requests.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/channel.h"

bool serve_memory_requests(int control) {
    struct message request;
    for (int attached; channel_receive(control, &request, &attached);) {
        char path[32];
        (void)snprintf(path, sizeof path, "/proc/%d/mem", request.subject);
        int file = request.kind == MESSAGE_MEMORY ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        if (file >= 0) {
            channel_send(control, request, file);
            close(file);
        }
    }
    return errno == EAGAIN;
}
