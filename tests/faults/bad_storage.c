/* For LD_PRELOAD: makes the calls on files under one folder go wrong. BAD_STORAGE is "CALLS NTH FAULT FOLDER".
 *   CALLS  names joined by commas, or "any". "create" is an open for writing
 *   NTH    which of those calls, counting from 1 in each process, or 0 for all
 *   FAULT  an errno's number; its negative, to do the work and then report that; "short", to move half of the bytes;
 *          "torn", to write half and then fail with ENOSPC; or "kill", to die after the call, or half of a write
 * Each fault is announced on stdout as "fault CALL". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

typedef struct {
  int error, done_anyway, half, signal;
} Fault;

static Fault fault_for(const char* call, const char* path) {
  static int calls_seen;
  Fault fault = {0};
  const char* setting = getenv("BAD_STORAGE");
  char calls[80], kind[16];
  int nth = 0, folder = 0;
  if (setting == NULL || sscanf(setting, "%79s %d %15s %n", calls, &nth, kind, &folder) != 3) return fault;
  if (strncmp(path, setting + folder, strlen(setting + folder)) != 0) return fault;
  if (strcmp(calls, "any") != 0 && strstr(calls, call) == NULL) return fault;
  if (__atomic_add_fetch(&calls_seen, 1, __ATOMIC_RELAXED) != nth && nth != 0) return fault;
  dprintf(STDOUT_FILENO, "fault %s\n", call);
  fault.error = abs(atoi(kind));
  fault.done_anyway = atoi(kind) <= 0;
  if (strcmp(kind, "torn") == 0) fault.error = ENOSPC;
  if (strcmp(kind, "kill") == 0) fault.signal = SIGKILL;
  fault.half = strcmp(kind, "short") == 0 || strcmp(kind, "torn") == 0 || fault.signal == SIGKILL;
  return fault;
}

static Fault fault_at(const char* call, int descriptor) {
  char link[32], path[4096] = "";
  if (getenv("BAD_STORAGE") == NULL) return (Fault){0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 ? fault_for(call, path) : (Fault){0};
}

static int works(Fault fault) { return fault.error == 0 || fault.done_anyway; }

static size_t moved(Fault fault, size_t bytes) { return fault.half ? (bytes + 1) / 2 : bytes; }

static long outcome(Fault fault, long result) {
  if (fault.signal != 0) raise(fault.signal);
  if (fault.error == 0) return result;
  errno = fault.error;
  return -1;
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const Fault fault = fault_for((flags & O_ACCMODE) == O_RDONLY ? "open" : "create", path);
  return outcome(fault, works(fault) ? REAL(open)(path, flags, mode) : -1);
}

/* What a fortified build calls when it gives no mode. */
int __open_2(const char* path, int flags) { return open(path, flags); }

ssize_t pread(int descriptor, void* bytes, size_t count, off_t offset) {
  const Fault fault = fault_at("pread", descriptor);
  return outcome(fault, works(fault) ? REAL(pread)(descriptor, bytes, moved(fault, count), offset) : -1);
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  const Fault fault = fault_at("write", descriptor);
  return outcome(fault, works(fault) ? REAL(write)(descriptor, bytes, moved(fault, count)) : -1);
}

/* Linux frees the descriptor even when it reports an error. */
int close(int descriptor) {
  const Fault fault = fault_at("close", descriptor);
  return outcome(fault, REAL(close)(descriptor));
}

#define WRAP(function, parameters, arguments, find, subject)             \
  int function parameters {                                              \
    const Fault fault = find(#function, subject);                        \
    return outcome(fault, works(fault) ? REAL(function) arguments : -1); \
  }

/* clang-format off */
WRAP(fsync, (int descriptor), (descriptor), fault_at, descriptor)
WRAP(flock, (int descriptor, int operation), (descriptor, operation), fault_at, descriptor)
WRAP(fstat, (int descriptor, struct stat* status), (descriptor, status), fault_at, descriptor)
WRAP(stat, (const char* path, struct stat* status), (path, status), fault_for, path)
WRAP(mkdir, (const char* path, mode_t mode), (path, mode), fault_for, path)
WRAP(rename, (const char* from, const char* to), (from, to), fault_for, to)
WRAP(unlink, (const char* path), (path), fault_for, path)
/* clang-format on */
