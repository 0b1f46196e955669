/* The libc and libdrm_amdgpu entry points that the library replaces. */
#undef _FORTIFY_SOURCE
#include "nullgpu.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *redirect(const char *path, char buffer[PATH_MAX])
{
    static const char *const places[][2] = {
        {"/dev/kfd", "dev/kfd"}, {"/dev/dri", "dev/dri"},          {"/sys/class/kfd/kfd", "kfd"},
        {"/sys/class/kfd", ""},  {"/sys/devices/virtual/kfd", ""}, {"/sys/module/amdgpu", "module"},
    };
    /* libc declares paths non-null, yet callers probe statx() with NULL. */
    __asm__("" : "+r"(path));
    for (size_t i = 0; path && i < sizeof places / sizeof *places; i++) {
        size_t n = strlen(places[i][0]);
        if (!strncmp(path, places[i][0], n) && (!path[n] || path[n] == '/')) {
            snprintf(buffer, PATH_MAX, "%s/%s%s", tree_root(), places[i][1], path + n);
            return buffer;
        }
    }
    return path;
}

#define PATH redirect(path, (char[PATH_MAX]){0})

#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static void *cached;                                                                       \
        void *next = __atomic_load_n(&cached, __ATOMIC_RELAXED);                                   \
        if (!next) {                                                                               \
            next = dlsym(RTLD_NEXT, #name);                                                        \
            __atomic_store_n(&cached, next, __ATOMIC_RELAXED);                                     \
        }                                                                                          \
        (__typeof__(&name))next;                                                                   \
    })

#define FORWARD(type, name, parameters, arguments)                                                 \
    EXPORT type name parameters { return NEXT(name) arguments; }

#define MODE                                                                                       \
    ({                                                                                             \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;                        \
        mode_t mode = creates ? va_arg(rest, mode_t) : 0;                                          \
        va_end(rest);                                                                              \
        mode;                                                                                      \
    })

FORWARD(int, open, (const char *path, int flags, ...), (PATH, flags, MODE))
FORWARD(int, open64, (const char *path, int flags, ...), (PATH, flags, MODE))
FORWARD(int, openat, (int at, const char *path, int flags, ...), (at, PATH, flags, MODE))
FORWARD(int, openat64, (int at, const char *path, int flags, ...), (at, PATH, flags, MODE))
FORWARD(int, __open_2, (const char *path, int flags), (PATH, flags))
FORWARD(int, __open64_2, (const char *path, int flags), (PATH, flags))
FORWARD(FILE *, fopen, (const char *path, const char *mode), (PATH, mode))
FORWARD(FILE *, fopen64, (const char *path, const char *mode), (PATH, mode))
FORWARD(DIR *, opendir, (const char *path), (PATH))
FORWARD(int, access, (const char *path, int mode), (PATH, mode))
FORWARD(int, faccessat, (int at, const char *path, int mode, int flags), (at, PATH, mode, flags))
FORWARD(int, stat, (const char *path, struct stat *s), (PATH, s))
FORWARD(int, stat64, (const char *path, struct stat64 *s), (PATH, s))
FORWARD(int, lstat, (const char *path, struct stat *s), (PATH, s))
FORWARD(int, lstat64, (const char *path, struct stat64 *s), (PATH, s))
FORWARD(int, fstatat, (int at, const char *path, struct stat *s, int flags), (at, PATH, s, flags))
FORWARD(int, fstatat64, (int at, const char *path, struct stat64 *s, int flags),
        (at, PATH, s, flags))
FORWARD(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *s),
        (at, PATH, flags, mask, s))

/* Binaries built against glibc before 2.33 reach stat() through these. */
EXPORT int __xstat(int v, const char *path, void *s) { return (void)v, stat(path, s); }
EXPORT int __xstat64(int v, const char *path, void *s) { return (void)v, stat(path, s); }
EXPORT int __lxstat(int v, const char *path, void *s) { return (void)v, lstat(path, s); }
EXPORT int __lxstat64(int v, const char *path, void *s) { return (void)v, lstat(path, s); }

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);

    if (_IOC_TYPE(request) != 'K' || !is_kfd(fd))
        return NEXT(ioctl)(fd, request, argument);
    /* Argument structures grow between releases, so only the number is matched. */
    int error = kfd_ioctl(_IOC_NR(request), argument);
    if (config()->debug)
        fprintf(stderr, "nullgpu: ioctl 0x%02lx: %s\n", _IOC_NR(request), strerror(error));
    return error ? (errno = error, -1) : 0;
}

/* Makes the system call itself: dlsym() may allocate, and allocators call mmap(). */
EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (!(flags & MAP_ANONYMOUS) && (is_kfd(fd) || render_node_gpu(fd) >= 0))
        return kfd_mmap(address, length, flags, offset);
    return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}

EXPORT void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

struct amdgpu_device {
    int fd;
};

/* The leading members of libdrm's amdgpu_gpu_info; the rest is left untouched. */
struct gpu_info_head {
    uint32_t asic_id, revisions[2], family_id;
    uint64_t flags, engine_khz, memory_khz;
    uint32_t pipeline_shape[8], counter_khz;
};

EXPORT int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor,
                                    struct amdgpu_device **device)
{
    if (render_node_gpu(fd) < 0)
        return -EBADF;
    if (!(*device = malloc(sizeof **device)))
        return -ENOMEM;
    (*device)->fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    *major = 3;
    *minor = 57;
    return 0;
}

EXPORT int amdgpu_device_deinitialize(struct amdgpu_device *device)
{
    close(device->fd);
    free(device);
    return 0;
}

EXPORT int amdgpu_device_get_fd(struct amdgpu_device *device) { return device->fd; }

EXPORT const char *amdgpu_get_marketing_name(struct amdgpu_device *device)
{
    return (void)device, "Null GPU";
}

EXPORT int amdgpu_query_gpu_info(struct amdgpu_device *device, struct gpu_info_head *info)
{
    (void)device;
    *info = (struct gpu_info_head){
        .asic_id = config()->model->device_id,
        .family_id = config()->model->family_id,
        .engine_khz = 2100000,
        .memory_khz = 1300000,
        .counter_khz = 1000000 / TICK_NS,
    };
    return 0;
}
