// Calls of other libraries that the shim steps in front of.
#undef _FORTIFY_SOURCE  // It would make `open` an inline function.

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "shim/shim.h"

#define NEXT(name) \
  static const auto next = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

bool names_segment(const char* link) {
  std::array<char, 32> target{};
  const int saved_errno = errno;
  const bool is_link = readlink(link, target.data(), target.size() - 1) > 0;
  errno = saved_errno;
  return is_link && std::string_view(target.data()).starts_with("/memfd:pmpiaccel");
}

bool is_segment(int descriptor) {
  if (descriptor < 0) return false;
  std::array<char, 32> link{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return names_segment(link.data());
}

bool is_in_library(const void* code) {
  Dl_info found{};
  return dladdr(code, &found) != 0 &&
         std::string_view(found.dli_fname).find("/libpmpiaccel.so") != std::string_view::npos;
}

// Counts the call, and sets errno if it must fail.
bool fails(const char* name) {
  const int error = sim::Inside().enter(sim::call_named(name), ENOMEM);
  if (error != 0) errno = error;
  return error != 0;
}

bool cores_are_scarce() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return false;
  const bool shared = sim::number_setting("PMI_SIZE", 1) > static_cast<unsigned>(CPU_COUNT(&cores));
  return sim::number_setting("SIM_IDLE_SLEEP", shared) != 0;
}

// MPICH polls UCX, and Open MPI its own transports, without a pause. That starves the other ranks
// where they share cores.
template <class Count>
Count rest_if_idle(Count events) {
  static const bool scarce = cores_are_scarce();
  static thread_local unsigned idle_polls = 0;
  idle_polls = events == 0 ? idle_polls + 1 : 0;
  if (scarce && idle_polls % 8 == 7) usleep(1);
  return events;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int memfd_create(const char* name, unsigned flags) noexcept {
  NEXT(memfd_create);
  return std::string_view(name).starts_with("pmpiaccel") && fails(__func__) ? -1
                                                                            : next(name, flags);
}

int ftruncate(int descriptor, off_t length) noexcept {
  NEXT(ftruncate);
  return is_segment(descriptor) && fails(__func__) ? -1 : next(descriptor, length);
}

int open(const char* path, int flags, ...) {
  NEXT(open);
  std::va_list rest;
  va_start(rest, flags);
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const bool segment = std::string_view(path).starts_with("/proc/") && names_segment(path);
  return segment && fails(__func__) ? -1 : next(path, flags, mode);
}

void* mmap(void* address, size_t length, int protection, int flags, int descriptor,
           off_t offset) noexcept {
  NEXT(mmap);
  if (is_segment(descriptor) && fails(__func__)) return MAP_FAILED;
  const bool is_staging = flags == (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) &&
                          is_in_library(__builtin_return_address(0));
  if (is_staging && fails("mmap_private")) return MAP_FAILED;
  return next(address, length, protection, flags, descriptor, offset);
}

int madvise(void* address, size_t length, int advice) noexcept {
  NEXT(madvise);
  const bool populates =
      advice == MADV_POPULATE_WRITE && is_in_library(__builtin_return_address(0));
  return populates && fails(__func__) ? -1 : next(address, length, advice);
}

unsigned ucp_worker_progress(void* worker) {
  NEXT(ucp_worker_progress);
  return rest_if_idle(next(worker));
}

int opal_progress() {
  NEXT(opal_progress);
  return rest_if_idle(next());
}
}
#pragma GCC visibility pop
