#include "runtime/only_mpi.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <mpi.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/log.h"

namespace pmpiaccel::runtime {
namespace {

// The one call that every MPI has, that needs no start-up and that takes no handle.
using GetVersion = int (*)(char*, int*);

// Of the MPI that this loaded object is or depends on. Null if there is none.
GetVersion mpi_of(const char* path) {
  void* object = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (object == nullptr) return nullptr;
  void* function = dlsym(object, "PMPI_Get_library_version");
  dlclose(object);
  return reinterpret_cast<GetVersion>(function);
}

template <class Function>
const char* file_of(Function* function) {
  Dl_info found{};
  return dladdr(reinterpret_cast<void*>(function), &found) != 0 ? found.dli_fname : "";
}

// Also those that were loaded late and privately, as Python's modules are.
std::vector<std::string> loaded_objects() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* object, std::size_t, void* all) {
    static_cast<std::vector<std::string>*>(all)->emplace_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

LoadedMpi describe(GetVersion get_version) {
  // The other MPI's limit isn't known here. MPICH's is 8 KiB, and Open MPI's 256 bytes.
  std::string text(std::size_t{1} << 16, '\0');
  int length = 0;
  get_version(text.data(), &length);
  text.resize(std::min(text.find('\0'), text.find_first_of(",\n")));
  std::ranges::replace(text, '\t', ' ');
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(),
             text.end());
  return {text, file_of(get_version)};
}

}  // namespace

LoadedMpi own_mpi() { return describe(PMPI_Get_library_version); }

void insist_on_one_mpi() {
  const GetVersion own = mpi_of(file_of(insist_on_one_mpi));
  if (own == nullptr) return;
  for (const std::string& path : loaded_objects()) {
    const GetVersion other = mpi_of(path.c_str());
    if (other == nullptr || other == own) continue;
    const auto name = [](GetVersion mpi) {
      const auto [version, file] = describe(mpi);
      return fmt::format("{} ({})", version, file);
    };
    stop_before_mpi(fmt::format(
        "this library was built for {}, but the program uses {}. Build it for that one, with "
        "./configure --with-mpi",
        name(own), name(other)));
  }
}

}  // namespace pmpiaccel::runtime
