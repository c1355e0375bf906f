/* Preloaded into nybble to break it at an exact point. It counts the calls that change a disk, and from
 * call number FAULT_AT does what FAULT says:
 *
 *   kill       SIGKILL just before the call
 *   interrupt  SIGINT just before the call
 *   full       this and every later call that needs space fails with ENOSPC
 *   broken     this call fails with EIO
 *   trace      prints each call and its path
 *   !COMMAND   counts mappings of large files instead, and runs COMMAND just after one is made
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *fault = "";
static long fault_at;
static atomic_long calls;

__attribute__((constructor)) static void start(void) {
    fault = getenv("FAULT");
    fault_at = atol(getenv("FAULT_AT"));
    unsetenv("LD_PRELOAD");
}

/* Returns whether the call is to fail. It names its file by `path`, or else by `fd`. */
static int fails(const char *call, int fd, const char *path, int needs_space) {
    char link[32], target[4096] = "";
    if (fault[0] == '!') return 0;
    if (!path) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (fd <= 2 || readlink(link, target, sizeof target - 1) < 0 || target[0] != '/') return 0;
        path = target;
    }
    long number = ++calls;
    if (!strcmp(fault, "trace")) dprintf(2, "call: %s %s\n", call, path);
    if (number == fault_at && !strcmp(fault, "kill")) raise(SIGKILL);
    if (number == fault_at && !strcmp(fault, "interrupt")) raise(SIGINT);
    if (number == fault_at && !strcmp(fault, "broken")) return errno = EIO;
    if (number >= fault_at && needs_space && !strcmp(fault, "full")) return errno = ENOSPC;
    return 0;
}

#define WRAP(type, name, parameters, arguments, fd, path, needs_space)                                          \
    type name parameters {                                                                                      \
        if (fails(#name, fd, path, needs_space)) return -1;                                                     \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments;                                          \
    }

WRAP(ssize_t, write, (int fd, const void *bytes, size_t n), (fd, bytes, n), fd, NULL, 1)
WRAP(ssize_t, pwrite, (int fd, const void *bytes, size_t n, off_t at), (fd, bytes, n, at), fd, NULL, 1)
WRAP(ssize_t, pwrite64, (int fd, const void *bytes, size_t n, off64_t at), (fd, bytes, n, at), fd, NULL, 1)
WRAP(int, fsync, (int fd), (fd), fd, NULL, 0)
WRAP(int, fdatasync, (int fd), (fd), fd, NULL, 0)
WRAP(int, ftruncate64, (int fd, off64_t length), (fd, length), fd, NULL, 0)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), -1, path, 1)
WRAP(int, unlink, (const char *path), (path), -1, path, 0)
WRAP(int, linkat, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags), -1, to, 1)

void *mmap64(void *at, size_t length, int protection, int flags, int fd, off64_t offset) {
    void *mapping = mmap(at, length, protection, flags, fd, offset);
    if (fault[0] == '!' && fd >= 0 && length >= 256 << 10 && ++calls == fault_at && system(fault + 1)) abort();
    return mapping;
}
