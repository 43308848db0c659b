#include "runtime/tuning_load.h"

#include <cstdlib>

#include "base/error.h"
#include "base/log.h"
#include "exec/mpi_error.h"
#include "plan/tuning_file.h"

namespace pmpiaccel::runtime {
namespace {

using exec::check_mpi;

// Empty, after a message, if the file is no good.
std::string checked_text(const std::string& path) try {
  std::string text = plan::read_tuning_text(path);
  plan::parse_tuning(text, path);
  return text;
} catch (const Error& error) {
  log(LogLevel::error, "PMPIACCEL_TUNING: {}", error.what());
  return {};
}

}  // namespace

std::optional<plan::Tuning> load_tuning(const std::string& path, MPI_Comm world) {
  int rank = 0;
  check_mpi(PMPI_Comm_rank(world, &rank));
  std::string text = rank == 0 ? checked_text(path) : "";
  int bytes = static_cast<int>(text.size());
  check_mpi(PMPI_Bcast(&bytes, 1, MPI_INT, 0, world));
  if (bytes == 0) return std::nullopt;

  text.resize(bytes);
  check_mpi(PMPI_Bcast(text.data(), bytes, MPI_CHAR, 0, world));
  return plan::parse_tuning(text, "rank 0's tuning file").tuning;
}

}  // namespace pmpiaccel::runtime
