// Every way to complete requests, and a handler that records errors.
#pragma once

#include <span>
#include <vector>

#include "ranks/scenario.h"

namespace mpitest {

enum class Way { wait, test, get_status, waitall, testall, waitany, testany, waitsome, testsome };

struct Completer {
  Way way;
  bool by_pmpi_name;
};

std::vector<Completer> all_completers();

struct Completed {
  // MPI_ERROR holds each request's error class.
  std::vector<MPI_Status> statuses;
  int failed_calls = 0;
};

// Completes them all, and checks that the calls keep the standard's conventions. `persistent` has
// an entry for each, or none.
Completed complete(Completer completer, std::span<MPI_Request> requests,
                   std::vector<bool> persistent = {});

// While it lives, errors on these communicators are recorded and returned.
class ErrorLog {
 public:
  struct Entry {
    MPI_Comm comm;
    int error_class;

    bool operator==(const Entry&) const = default;
  };

  explicit ErrorLog(std::vector<MPI_Comm> comms);
  ErrorLog(const ErrorLog&) = delete;
  ~ErrorLog();

  // Since the last call of either.
  std::vector<Entry> take();
  void expect(int times, int error_class);

 private:
  std::vector<MPI_Comm> comms_;
  std::vector<Entry> entries_;
};

}  // namespace mpitest
