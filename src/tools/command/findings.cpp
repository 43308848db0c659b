#include "tools/command/findings.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cstdio>
#include <filesystem>
#include <regex>

#include "runtime/only_mpi.h"

namespace pmpiaccel::command {
namespace {

namespace fs = std::filesystem;

// As the shell finds it. Empty if there is none.
fs::path find_program(const std::string& name) {
  std::vector<std::string> folders{""};
  const char* path = std::getenv("PATH");
  if (name.find('/') == std::string::npos && path != nullptr)
    boost::split(folders, std::string(path), boost::is_any_of(":"));
  for (const fs::path folder : folders) {
    std::error_code ignored;
    const fs::path file = folder / name;
    if (fs::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0)
      return fs::absolute(file);
  }
  return {};
}

std::string libraries_of(const fs::path& program) {
  // In a variable, the name is never read as a command.
  setenv("PROGRAM_TO_CHECK", program.c_str(), 1);
  const auto close = [](std::FILE* pipe) { pclose(pipe); };
  const std::unique_ptr<std::FILE, decltype(close)> pipe(
      popen("LC_ALL=C LD_PRELOAD= ldd \"$PROGRAM_TO_CHECK\" 2>&1", "re"), close);
  if (!pipe) throw std::system_error(errno, std::generic_category(), "ldd");
  std::string text(std::size_t{1} << 20, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), pipe.get()));
  return text;
}

// Of an executable, and not of a script. Every MPI has this name among its data.
bool holds_an_mpi(const fs::path& program) {
  namespace ipc = boost::interprocess;
  if (fs::is_empty(program)) return false;
  const ipc::mapped_region whole(ipc::file_mapping(program.c_str(), ipc::read_only),
                                 ipc::read_only);
  const std::string_view bytes(static_cast<const char*>(whole.get_address()), whole.get_size());
  using namespace std::string_view_literals;
  return bytes.starts_with("\177ELF") && bytes.find("MPI_COMM_WORLD\0"sv) != std::string_view::npos;
}

}  // namespace

Finding check_dev_shm() {
  // Docker's default is 64 MiB, and NCCL's guide gives it 1 GiB.
  constexpr std::uintmax_t kEnoughBytes = 512 << 20;
  std::error_code error;
  const std::uintmax_t free = fs::space("/dev/shm", error).available;
  const std::string detail = error ? error.message() : fmt::format("{} MiB free", free >> 20);
  if (!error && free >= kEnoughBytes) return {"/dev/shm", State::ok, detail};
  return {"/dev/shm", State::problem, detail + ", so NCCL or the MPI may fail",
          "Make it 1 GiB or more (Docker: --shm-size=1g or --ipc=host; Kubernetes: an emptyDir in "
          "memory)."};
}

Finding check_program(const std::string& name) {
  const auto finding = [&](State state, std::string_view detail, std::string cure = {}) {
    return Finding{"program", state, fmt::format("{:?} {}", name, detail), std::move(cure)};
  };
  const fs::path program = find_program(name);
  if (program.empty())
    return finding(State::problem, "is not found, or not executable",
                   "Give its path, as in ./program.");

  const std::string libraries = libraries_of(program);
  const runtime::LoadedMpi own = runtime::own_mpi();
  const std::string own_name = fs::path(own.file).filename();
  const std::regex mpi_line(
      R"(\t(libmpi(ch|_cray|_gnu\w*|_intel|_nvidia|_ibm|_abi)?\.so[.0-9]*) => (not found|\S+))");
  for (std::sregex_iterator mpi(libraries.begin(), libraries.end(), mpi_line);
       mpi != std::sregex_iterator(); ++mpi) {
    if (mpi->str(1) == own_name) continue;
    return finding(State::problem,
                   fmt::format("uses another MPI, {} ({}), than {} ({})", mpi->str(1), mpi->str(3),
                               own.version, own.file),
                   "Build pmpiaccel for that one, with ./configure --with-mpi.");
  }
  if (libraries.find('\t' + own_name) != std::string::npos)
    return finding(State::ok, "uses this MPI");
  if (holds_an_mpi(program)) {
    return finding(State::problem,
                   "has its MPI linked statically, so no library can get between them",
                   "Link it with the MPI's shared library, without -static.");
  }
  return finding(State::unused,
                 "starts without an MPI. One that it loads later is checked in MPI_Init");
}

}  // namespace pmpiaccel::command
