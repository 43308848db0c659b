// Libraries that the benchmark opens only when asked to, so that it starts where they are missing.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace bench {

// Never closed: the CUDA driver and NCCL keep threads and exit handlers.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const char* soname) : handle_(dlopen(soname, RTLD_NOW)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }

  void* find(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) throw std::runtime_error(dlerror());
    return address;
  }

 private:
  void* handle_;
};

}  // namespace bench

// Declares a member that points to `function` in the member `library`. The name is expanded before
// it is quoted, because cuda.h renames functions to the version that it declares.
#define BENCH_QUOTED(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared, not evaluated
#define BENCH_IMPORT(function)     \
  decltype(&::function) function = \
      reinterpret_cast<decltype(&::function)>(library.find(BENCH_QUOTED(function)))
// NOLINTEND(bugprone-macro-parentheses)
