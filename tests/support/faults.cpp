// Fault injection: when preloaded, makes a chosen system call fail. A test controls it through the file named in
// TRAINYARD_FAULTS, which all processes map (faults.py).

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

struct Plan {
  std::atomic<std::int64_t> countdown;  ///< The call that takes this to 0 fails.
  std::atomic<std::int64_t> lasting;    ///< Every call fails.
  std::atomic<std::int64_t> strikes;
  std::int64_t signal;                     ///< Raised instead of failing.
  std::atomic<std::int64_t> milliseconds;  ///< Slept instead of failing. Lowering it ends the sleep.
  std::int64_t tensor_heap_bytes;          ///< The tensor heap's maximum size. 0 for no limit.
  std::array<char, 16> last_call;
  std::array<char, 16> only_call;   ///< Empty for any.
  std::array<char, 256> path_part;  ///< Only calls on such paths count.
};

Plan* map_plan() {
  const char* file = std::getenv("TRAINYARD_FAULTS");
  const int descriptor = file == nullptr ? -1 : ::open(file, O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  void* memory = ::mmap(nullptr, sizeof(Plan), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  ::close(descriptor);
  return static_cast<Plan*>(memory);
}

Plan* plan() {
  static Plan* const kPlan = map_plan();
  return kPlan;
}

bool is_armed() { return plan() != nullptr && (plan()->countdown > 0 || plan()->lasting != 0); }

bool fails(std::string_view call, std::string_view path) {
  if (!is_armed() || path.find(plan()->path_part.data()) == std::string_view::npos) return false;
  if (!call.starts_with(plan()->only_call.data())) return false;
  if (plan()->lasting == 0 && --plan()->countdown != 0) return false;
  plan()->last_call = {};
  call.copy(plan()->last_call.data(), call.size());
  ++plan()->strikes;
  if (plan()->signal != 0) std::raise(static_cast<int>(plan()->signal));
  for (std::int64_t waited = 0; waited < plan()->milliseconds; ++waited) ::usleep(1000);
  errno = ENOSPC;
  return plan()->signal == 0 && plan()->milliseconds == 0;
}

bool fails(std::string_view call, int descriptor) {
  if (!is_armed()) return false;
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return ::readlink(link.c_str(), path.data(), path.size() - 1) > 0 && fails(call, path.data());
}

}  // namespace

// Under the C library's names, which only the linker sees.
ssize_t faulty_write(int descriptor, const void* bytes, std::size_t count) __asm__("write");
int faulty_fsync(int descriptor) __asm__("fsync");
int faulty_rename(const char* from, const char* to) __asm__("rename");
void* faulty_mmap(void* place, std::size_t bytes, int protection, int flags, int descriptor,
                  off_t offset) __asm__("mmap");

ssize_t faulty_write(int descriptor, const void* bytes, std::size_t count) {
  return fails("write", descriptor) ? -1 : ::syscall(SYS_write, descriptor, bytes, count);
}

int faulty_fsync(int descriptor) {
  return fails("fsync", descriptor) ? -1 : static_cast<int>(::syscall(SYS_fsync, descriptor));
}

int faulty_rename(const char* from, const char* to) {
  return fails("rename", from) ? -1 : ::renameat(AT_FDCWD, from, AT_FDCWD, to);
}

void* faulty_mmap(void* place, std::size_t bytes, int protection, int flags, int descriptor, off_t offset) {
  // Only the tensor heap passes an address hint without MAP_FIXED.
  if (place != nullptr && flags == (MAP_PRIVATE | MAP_ANONYMOUS) && plan() != nullptr &&
      plan()->tensor_heap_bytes > 0) {
    static std::int64_t mapped = 0;
    if (mapped + static_cast<std::int64_t>(bytes) > plan()->tensor_heap_bytes) {
      errno = ENOMEM;
      return MAP_FAILED;
    }
    mapped += static_cast<std::int64_t>(bytes);
  }
  return ::mmap64(place, bytes, protection, flags, descriptor, offset);
}
