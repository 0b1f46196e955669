/* The device's own record of what it ran. */
#include "queue.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int log_fd = -1, pid;

void log_open(void)
{
    const char *path = config()->log_path;
    pid = getpid();
    if (path && (log_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) < 0)
        die("cannot open %s: %s", path, strerror(errno));
}

/* One write for each line, so that the log is whole when the process is killed. */
static void log_line(const char *what, const struct queue *q, uint64_t start, uint64_t end,
                     const char *details)
{
    char line[512];
    int length = snprintf(line, sizeof line, "%s pid=%d gpu=%u queue=%u start=%lu end=%lu %s\n",
                          what, pid, q->at.gpu, q->id, start, end, details);
    if (write(log_fd, line, length) < 0)
        die("cannot write %s: %s", config()->log_path, strerror(errno));
}

void log_kernel(const struct queue *q, const struct kernel *k)
{
    if (log_fd < 0)
        return;
    const struct packet *p = &k->packet;
    char details[384];
    int length = sprintf(
        details, "index=%lu grid=%u,%u,%u workgroup=%u,%u,%u private=%u group=%u object=0x%lx",
        k->index, p->dispatch.grid[0], p->dispatch.grid[1], p->dispatch.grid[2],
        p->dispatch.workgroup[0], p->dispatch.workgroup[1], p->dispatch.workgroup[2],
        p->dispatch.private_bytes, p->dispatch.group_bytes, p->dispatch.kernel_object);
    if (k->order.magic)
        sprintf(details + length, " given=%lu thread=%u stream=%u", k->order.given_ns,
                k->order.thread, k->order.stream);
    log_line(k->end_ns == FOREVER ? "hung" : "kernel", q, k->start_ns, k->end_ns, details);
}

void log_copy(const struct queue *q, uint64_t start, uint64_t end, uint64_t bytes)
{
    if (log_fd < 0)
        return;
    char details[32];
    sprintf(details, "bytes=%lu", bytes);
    log_line("copy", q, start, end, details);
}

void log_reads(uint64_t count)
{
    if (log_fd >= 0)
        dprintf(log_fd, "reads pid=%d count=%lu\n", pid, count);
}
