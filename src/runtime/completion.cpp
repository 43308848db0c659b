// The Wait and Test calls. Each advances our requests in its array, lets the MPI complete them
// along with its own, and then reports those that failed.
#include "runtime/errors.h"
#include "runtime/handlers.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {
namespace {

class OurRequests {
 public:
  OurRequests(Job& job, const MPI_Request* requests, int count)
      : job_(job), requests_(requests), found_(job.requests.find(std::span(requests, count))) {}

  bool empty() const { return found_.empty(); }
  const Operation& first() const { return *found_[0].pending->operation; }

  void poll() {
    job_.progress->advance();
    for (const auto& found : found_) job_.requests.settle(*found.pending);
  }

  void wait_for_all() {
    for (const auto& found : found_) {
      job_.progress->wait_until([&] { return job_.requests.settle(*found.pending); });
    }
  }

  // Until `test` fails, or sets its argument. Returns its last code.
  template <class Test>
  int repeat(Test test) {
    int code = MPI_SUCCESS;
    job_.progress->wait_until([&] {
      int found = 0;
      code = test(found);
      return code != MPI_SUCCESS || found != 0;
    });
    return code;
  }

  // After a call that completes one request at most.
  int result(int code) {
    report_failures([&](int /*index*/, int failure) { code = failure; });
    return code;
  }

  // After a call that has filled in `count` statuses, for the requests in `indices` or for all.
  int result(int code, MPI_Status* statuses, int count, const int* indices) {
    report_failures([&](int index, int failure) {
      if (statuses != MPI_STATUSES_IGNORE) {
        for (int i = 0; i < count; ++i) {
          if (code == MPI_SUCCESS) statuses[i].MPI_ERROR = MPI_SUCCESS;
          if ((indices != nullptr ? indices[i] : i) == index) statuses[i].MPI_ERROR = failure;
        }
      }
      if (code == MPI_SUCCESS) code = MPI_ERR_IN_STATUS;
    });
    return code;
  }

 private:
  template <class Note>
  void report_failures(Note note) {
    for (const auto& [index, pending] : found_) {
      if (requests_[index] != MPI_REQUEST_NULL || !pending->operation->error()) continue;
      job_.requests.forget(*pending);
      note(index, pending->operation->report());
    }
  }

  Job& job_;
  const MPI_Request* requests_;
  std::vector<Requests::Found> found_;
};

// Calls `plain` if none of the requests is ours, and otherwise `mixed`.
template <class Plain, class Mixed>
int complete(const MPI_Request* requests, int count, Plain plain, Mixed mixed) {
  Job* job = started_job.load(std::memory_order_acquire);
  if (job == nullptr || job->requests.empty() || requests == nullptr || count <= 0) return plain();
  return guarded("completing a request", MPI_COMM_SELF, [&] {
    OurRequests ours(*job, requests, count);
    return ours.empty() ? plain() : mixed(ours);
  });
}

}  // namespace

int wait(decltype(&PMPI_Wait) next, MPI_Request* request, MPI_Status* status) {
  const auto plain = [&] { return next(request, status); };
  return complete(request, 1, plain, [&](OurRequests& ours) {
    ours.wait_for_all();
    return ours.result(plain());
  });
}

int test(decltype(&PMPI_Test) next, MPI_Request* request, int* flag, MPI_Status* status) {
  const auto plain = [&] { return next(request, flag, status); };
  return complete(request, 1, plain, [&](OurRequests& ours) {
    ours.poll();
    return ours.result(plain());
  });
}

int wait_all(decltype(&PMPI_Waitall) next, int count, MPI_Request* requests, MPI_Status* statuses) {
  const auto plain = [&] { return next(count, requests, statuses); };
  return complete(requests, count, plain, [&](OurRequests& ours) {
    ours.wait_for_all();
    return ours.result(plain(), statuses, count, nullptr);
  });
}

int test_all(decltype(&PMPI_Testall) next, int count, MPI_Request* requests, int* flag,
             MPI_Status* statuses) {
  const auto plain = [&] { return next(count, requests, flag, statuses); };
  return complete(requests, count, plain, [&](OurRequests& ours) {
    ours.poll();
    return ours.result(plain(), statuses, count, nullptr);
  });
}

int test_any(decltype(&PMPI_Testany) next, int count, MPI_Request* requests, int* index, int* flag,
             MPI_Status* status) {
  const auto plain = [&] { return next(count, requests, index, flag, status); };
  return complete(requests, count, plain, [&](OurRequests& ours) {
    ours.poll();
    return ours.result(plain());
  });
}

int test_some(decltype(&PMPI_Testsome) next, int count, MPI_Request* requests, int* done,
              int* indices, MPI_Status* statuses) {
  const auto plain = [&] { return next(count, requests, done, indices, statuses); };
  return complete(requests, count, plain, [&](OurRequests& ours) {
    ours.poll();
    const int code = plain();
    return ours.result(code, statuses, done != nullptr ? *done : 0, indices);
  });
}

// These two repeat the matching Test call, which is wrapped under its PMPI_ name too.

int wait_any(decltype(&PMPI_Waitany) next, int count, MPI_Request* requests, int* index,
             MPI_Status* status) {
  const auto plain = [&] { return next(count, requests, index, status); };
  return complete(requests, count, plain, [&](OurRequests& ours) {
    return ours.repeat(
        [&](int& found) { return PMPI_Testany(count, requests, index, &found, status); });
  });
}

int wait_some(decltype(&PMPI_Waitsome) next, int count, MPI_Request* requests, int* done,
              int* indices, MPI_Status* statuses) {
  const auto plain = [&] { return next(count, requests, done, indices, statuses); };
  return complete(requests, count, plain, [&](OurRequests& ours) {
    return ours.repeat([&](int& found) {
      const int code = PMPI_Testsome(count, requests, done, indices, statuses);
      if (code == MPI_SUCCESS) found = *done;
      return code;
    });
  });
}

int get_status(decltype(&PMPI_Request_get_status) next, MPI_Request request, int* flag,
               MPI_Status* status) {
  const auto plain = [&] { return next(request, flag, status); };
  return complete(&request, 1, plain, [&](OurRequests& ours) {
    ours.poll();
    const int code = plain();
    return code == MPI_SUCCESS && *flag != 0 ? ours.first().report() : code;
  });
}

int drop_request(int (*next)(MPI_Request*), MPI_Request* request) {
  return complete(
      request, 1, [&] { return next(request); },
      [](OurRequests& ours) {
        PMPI_Comm_call_errhandler(ours.first().error_comm(), MPI_ERR_REQUEST);
        return MPI_ERR_REQUEST;
      });
}

}  // namespace pmpiaccel::runtime
