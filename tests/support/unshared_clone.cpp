// QProcess starts a program from a clone that shares its parent's memory. ThreadSanitizer takes that for a fork, and
// what it then notes in the child spoils the parent. With this in the place of libc's, the child gets a copy.

#include <dlfcn.h>
#include <sched.h>

using Entry = int (*)(void*);

int unshared_clone(Entry entry, void* stack, int flags, void* argument, int* pidfd) asm("clone");

int unshared_clone(Entry entry, void* stack, int flags, void* argument, int* pidfd) {
  const auto next = reinterpret_cast<decltype(&unshared_clone)>(::dlsym(RTLD_NEXT, "clone"));
  return next(entry, stack, flags & ~CLONE_VM, argument, pidfd);
}
