#include "ranks/completion.h"

#include <algorithm>
#include <utility>

namespace mpitest {
namespace {

#define CALL(name) (completer_.by_pmpi_name ? PMPI_##name : MPI_##name)

class Completion {
 public:
  Completion(Completer completer, std::span<MPI_Request> requests, std::vector<bool> persistent)
      : completer_(completer),
        requests_(requests),
        count_(static_cast<int>(requests.size())),
        persistent_(std::move(persistent)) {
    persistent_.resize(count_);
    result_.statuses.resize(count_);
    for (MPI_Request request : requests) open_.push_back(request != MPI_REQUEST_NULL);
  }

  Completed run() {
    while (std::ranges::count(open_, true) > 0) {
      step();
      for (int i = 0; i < count_; ++i) {
        CHECK_EQUAL(requests_[i] != MPI_REQUEST_NULL, open_[i] || persistent_[i], "request ", i,
                    ", way ", static_cast<int>(completer_.way));
      }
    }
    return result_;
  }

 private:
  void step() {
    if (completer_.way <= Way::get_status) return complete_last();
    if (completer_.way <= Way::testall) return complete_all();
    return completer_.way <= Way::testany ? complete_any() : complete_some();
  }

  // From the last, so that later requests are asked for before earlier ones.
  void complete_last() {
    int index = count_ - 1;
    while (!open_[index]) --index;
    MPI_Request* request = &requests_[index];
    MPI_Status status{};
    int done = 1;
    if (completer_.way == Way::wait) return close(index, status, of(CALL(Wait)(request, &status)));
    const int error =
        of(completer_.way == Way::test ? CALL(Test)(request, &done, &status)
                                       : CALL(Request_get_status)(*request, &done, &status));
    if (done == 0) return OK(error);
    if (completer_.way == Way::get_status) {
      CHECK(*request != MPI_REQUEST_NULL);
      CHECK_EQUAL(of(CALL(Test)(request, &done, MPI_STATUS_IGNORE)), error);
    }
    close(index, status, error);
  }

  void complete_all() {
    std::vector<MPI_Status> statuses(count_);
    int done = 1;
    const int error = of(completer_.way == Way::waitall
                             ? CALL(Waitall)(count_, requests_.data(), statuses.data())
                             : CALL(Testall)(count_, requests_.data(), &done, statuses.data()));
    if (done == 0 && error == MPI_SUCCESS) return;
    for (int i = 0; i < count_; ++i) {
      if (open_[i]) close_from_status(i, statuses[i], error);
    }
  }

  void complete_any() {
    MPI_Status status{};
    int index = MPI_UNDEFINED;
    int done = 1;
    const int error = of(completer_.way == Way::waitany
                             ? CALL(Waitany)(count_, requests_.data(), &index, &status)
                             : CALL(Testany)(count_, requests_.data(), &index, &done, &status));
    if (done != 0) return close(index, status, error);
    CHECK(index == MPI_UNDEFINED && error == MPI_SUCCESS);
  }

  void complete_some() {
    std::vector<MPI_Status> statuses(count_);
    std::vector<int> indices(count_);
    int done = 0;
    const bool waits = completer_.way == Way::waitsome;
    const int error = of((waits ? CALL(Waitsome) : CALL(Testsome))(
        count_, requests_.data(), &done, indices.data(), statuses.data()));
    CHECK(done >= (waits ? 1 : 0));
    for (int i = 0; i < done; ++i) close_from_status(indices[i], statuses[i], error);
  }

  int of(int code) {
    result_.failed_calls += code != MPI_SUCCESS;
    return class_of(code);
  }

  void close_from_status(int index, const MPI_Status& status, int error) {
    if (error == MPI_SUCCESS) return close(index, status, MPI_SUCCESS);
    CHECK_EQUAL(error, MPI_ERR_IN_STATUS);
    if (status.MPI_ERROR != MPI_ERR_PENDING) close(index, status, class_of(status.MPI_ERROR));
  }

  void close(int index, MPI_Status status, int error) {
    CHECK(index >= 0 && index < count_ && open_[index], "index ", index);
    open_[index] = false;
    status.MPI_ERROR = error;
    result_.statuses[index] = status;
  }

  Completer completer_;
  std::span<MPI_Request> requests_;
  int count_;
  std::vector<bool> persistent_;
  std::vector<bool> open_;
  Completed result_;
};

std::vector<ErrorLog::Entry>* logged = nullptr;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the type.
void log_error(MPI_Comm* comm, int* code, ...) { logged->push_back({*comm, class_of(*code)}); }

}  // namespace

std::vector<Completer> all_completers() {
  std::vector<Completer> all;
  for (int way = 0; way <= static_cast<int>(Way::testsome); ++way) {
    for (const bool by_pmpi_name : {false, true}) all.push_back({Way(way), by_pmpi_name});
  }
  return all;
}

Completed complete(Completer completer, std::span<MPI_Request> requests,
                   std::vector<bool> persistent) {
  return Completion(completer, requests, std::move(persistent)).run();
}

ErrorLog::ErrorLog(std::vector<MPI_Comm> comms) : comms_(std::move(comms)) {
  logged = &entries_;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  OK(MPI_Comm_create_errhandler(log_error, &handler));
  for (MPI_Comm comm : comms_) OK(MPI_Comm_set_errhandler(comm, handler));
  OK(MPI_Errhandler_free(&handler));
}

ErrorLog::~ErrorLog() {
  CHECK(entries_.empty(), "an error went unnoticed");
  for (MPI_Comm comm : comms_) OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL));
  logged = nullptr;
}

std::vector<ErrorLog::Entry> ErrorLog::take() { return std::exchange(entries_, {}); }

void ErrorLog::expect(int times, int error_class) {
  const std::vector<Entry> entries = take();
  CHECK_EQUAL(entries.size(), times, "calls of the handler");
  for (const Entry& entry : entries) CHECK_EQUAL(entry.error_class, error_class);
}

}  // namespace mpitest
