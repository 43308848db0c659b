// The Wait and Test calls. Each advances our requests in its array, lets the MPI complete them
// along with its own, and then reports those that failed.
#include <algorithm>

#include "runtime/errors.h"
#include "runtime/handlers.h"
#include "runtime/job.h"

namespace pmpiaccel::runtime {
namespace {

// While this exists, a started persistent call's place in the array holds its generalized request.
class OurRequests {
 public:
  OurRequests(Job& job, MPI_Request* requests, int count)
      : job_(job), requests_(requests), found_(job.requests.find(std::span(requests, count))) {
    for (const auto& found : found_) {
      if (found.persistent) requests_[found.index] = found.persistent->active;
    }
  }
  OurRequests(const OurRequests&) = delete;
  OurRequests& operator=(const OurRequests&) = delete;
  ~OurRequests() {
    for (const auto& found : found_) {
      if (!found.persistent) continue;
      if (requests_[found.index] == MPI_REQUEST_NULL) job_.requests.deactivate(*found.persistent);
      requests_[found.index] = found.persistent->handle;
    }
  }

  bool empty() const { return found_.empty(); }
  int report_first() const {
    return found_[0].pending ? found_[0].pending->operation->report() : MPI_SUCCESS;
  }

  void poll() {
    job_.progress->advance();
    for (const auto& found : found_) settle(found);
  }

  // Also polls the next few after the first unfinished one, so that their copies overlap.
  void wait_for_all() {
    constexpr std::size_t kPolledAhead = 64;
    std::span<const Requests::Found> rest(found_);
    job_.progress->wait_until([&] {
      while (!rest.empty() && settle(rest.front())) rest = rest.subspan(1);
      for (std::size_t i = 1; i < std::min(rest.size(), kPolledAhead); ++i) settle(rest[i]);
      return rest.empty();
    });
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
  bool settle(const Requests::Found& found) {
    return !found.pending || job_.requests.settle(*found.pending);
  }

  template <class Note>
  void report_failures(Note note) {
    for (const auto& [index, pending, persistent] : found_) {
      if (requests_[index] != MPI_REQUEST_NULL || !pending || !pending->operation->failed())
        continue;
      job_.requests.forget(*pending);
      note(index, pending->operation->report());
    }
  }

  Job& job_;
  MPI_Request* requests_;
  std::vector<Requests::Found> found_;
};

// Calls `plain` if none of the requests is ours, and otherwise `mixed`.
template <class Plain, class Mixed>
int complete(MPI_Request* requests, int count, Plain plain, Mixed mixed) {
  Job* job = started_job.load(std::memory_order_acquire);
  const auto may_be_ours = [job](MPI_Request handle) { return job->requests.may_be_ours(handle); };
  if (job == nullptr || !job->requests.any_under_way() || requests == nullptr || count <= 0 ||
      std::none_of(requests, requests + count, may_be_ours)) {
    return after_freed_receives(plain());
  }
  return after_freed_receives(guarded("completing a request", MPI_COMM_SELF, [&] {
    OurRequests ours(*job, requests, count);
    return ours.empty() ? plain() : mixed(ours);
  }));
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
    return code == MPI_SUCCESS && *flag != 0 ? ours.report_first() : code;
  });
}

int with_polled(int count, const MPI_Request* requests, FunctionRef<int(MPI_Request*)> ask) {
  if (requests == nullptr || count <= 0) return ask(const_cast<MPI_Request*>(requests));
  std::vector<MPI_Request> handles(requests, requests + count);
  const auto plain = [&] { return ask(handles.data()); };
  return complete(handles.data(), count, plain, [&](OurRequests& ours) {
    ours.poll();
    return plain();
  });
}

}  // namespace pmpiaccel::runtime
