/* What the handlers of /dev/kfd share. Each returns an errno. */
#pragma once

#include "nullgpu.h"

#include <linux/kfd_ioctl.h>

/* An mmap offset is a kind, with a GPU index below it for doorbell pages. */
#define OFFSET_BUFFER (1ull << 60)
#define OFFSET_DOORBELLS (2ull << 60)
#define OFFSET_EVENTS (3ull << 60)
#define OFFSET_KIND (7ull << 60)
#define OFFSET_GPU_SHIFT 32

/* events.c */
enum event_change { SET, RESET, DESTROY };

int event_create(struct kfd_ioctl_create_event_args *a);
int event_update(uint32_t id, enum event_change change);
int event_wait(struct kfd_ioctl_wait_events_args *a);
