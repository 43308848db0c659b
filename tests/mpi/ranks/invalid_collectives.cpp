// Mistakes in every collective, which must get the answer that the MPI gives on host buffers.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "ranks/collective.h"
#include "ranks/completion.h"

namespace mpitest {
namespace {

using enum Kind;

struct Mistake {
  const char* name;
  std::function<void(AnyArguments&)> make;
  bool (*applies)(Kind) = [](Kind /*kind*/) { return true; };
};

constexpr const char* kNegativeReceiveCount = "a negative receive count";

void make_counts_negative(AnyArguments::Half& half) {
  half.count = -1;
  half.counts = {};
  for (int block = 0; block < 2; ++block) half.counts.push_back(-1);
}

// With any other displacement, that would be MPI_BOTTOM.
[[maybe_unused]] void make_null(AnyArguments::Half& half) {
  half.buffer = nullptr;
  half.places = {};
  half.places.push_back(0);
}

void set_types(AnyArguments::Half& half, MPI_Datatype type) {
  half.type = type;
  std::ranges::fill(half.types, type);
}

std::vector<Mistake> mistakes([[maybe_unused]] MPI_Datatype uncommitted) {
  using A = AnyArguments;
  return {
      {"no communicator", [](A& a) { a.comm = MPI_COMM_NULL; }},
      {"a root past the last rank", [](A& a) { a.root = 1; }},
      {"a root for two groups", [](A& a) { a.root = MPI_ROOT; }},
      {"no operation", [](A& a) { a.op = MPI_OP_NULL; }},
      {"an unsuited operation", [](A& a) { a.op = MPI_MAXLOC; }},
      {"no send type", [](A& a) { set_types(a.send, MPI_DATATYPE_NULL); }},
      {"no receive type", [](A& a) { set_types(a.recv, MPI_DATATYPE_NULL); }},
#ifdef MPICH  // Open MPI checks for none of these in all calls.
      {"an uncommitted send type", [=](A& a) { set_types(a.send, uncommitted); }},
      {"an uncommitted receive type", [=](A& a) { set_types(a.recv, uncommitted); }},
#endif
      {"a negative send count", [](A& a) { make_counts_negative(a.send); }},
      {kNegativeReceiveCount, [](A& a) { make_counts_negative(a.recv); }},
#ifdef MPICH
      {"no send buffer", [](A& a) { make_null(a.send); }},
      {"no receive buffer", [](A& a) { make_null(a.recv); }},
      {"receiving in place", [](A& a) { a.recv.buffer = MPI_IN_PLACE; }},
      {"aliased buffers", [](A& a) { a.send.buffer = a.recv.buffer; },
       // In the others, it does no harm on one rank, and so may be let through.
       [](Kind kind) { return kind != exscan && (reduces(kind) || kind == alltoall); }},
#endif
  };
}

// Each MPI leaves some mistakes unchecked, and then crashes or spoils its heap. A child process
// finds out, in silence.
bool is_refused(const std::function<int()>& call) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    close(STDERR_FILENO);
    using SetPath = void (*)(const char*);
    if (void* set_path = dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path"))
      reinterpret_cast<SetPath>(set_path)("stderr");
    for (const int number : {SIGSEGV, SIGABRT}) std::signal(number, _exit);
    _exit(call() != MPI_SUCCESS ? 0 : 1);
  }
  int status = -1;
  CHECK_EQUAL(waitpid(child, &status, 0), child);
  return status == 0;
}

// Returns whether the MPI takes it for a mistake, on host buffers. If so, its answer is the one to
// give.
bool compare_with_the_mpi(Order order, const Mistake& mistake, ErrorLog& errors) {
  const auto attempt = [&](Memory memory, bool by_pmpi_name) {
    order.setup = all_in(memory, order.setup);
    const AnyCollective call(order);
    AnyArguments arguments = call.arguments();
    mistake.make(arguments);
    MPI_Request request = MPI_REQUEST_NULL;
    const int code = make_call(order.kind, order.setup.form, arguments, request, by_pmpi_name);
    if (code == MPI_SUCCESS) {
      OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
      if (request != MPI_REQUEST_NULL) OK(MPI_Request_free(&request));
    } else {
      call.expect_untouched();
    }
    return std::pair(class_of(code), errors.take());
  };
  const Call call = call_of(order.kind, mode_of(order.setup.form));
  // MPICH 4.0 forgets this check in some reductions, and crashes.
  const bool unchecked = reduces(order.kind) && order.kind != reduce_scatter &&
                         std::string_view(mistake.name) == kNegativeReceiveCount;
  if (!unchecked && !is_refused([&] { return attempt(Memory::host, true).first; })) return false;
  const auto expected =
      unchecked ? std::pair(MPI_ERR_COUNT,
                            std::vector<ErrorLog::Entry>{{order.setup.comm, MPI_ERR_COUNT}})
                : attempt(Memory::host, true);
  note(call, Data::invalid, order.setup.comm, 0);
  for (const Memory memory : {Memory::host, Memory::device}) {
    const auto found = attempt(memory, false);
    CHECK(found == expected, name_of(call), " with ", mistake.name, " on ", name_of(memory),
          " gave class ", found.first, " and not ", expected.first);
  }
  return true;
}

}  // namespace

// On one rank, which is its own neighbour, so that no peer is left waiting.
SCENARIO(invalid_collectives) {
  const int self = 0;
  const Comm comm(MPI_Dist_graph_create_adjacent, MPI_COMM_WORLD, 1, &self, MPI_UNWEIGHTED, 1,
                  &self, MPI_UNWEIGHTED, MPI_INFO_NULL, 0);
  MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
  OK(MPI_Type_contiguous(1, MPI_INT, &uncommitted));
  ErrorLog errors({comm, MPI_COMM_WORLD, MPI_COMM_SELF});
  for (const Kind kind : kinds_from(reduce, neighbor_alltoallw)) {
    for (const Form form : {Form::blocking, Form::nonblocking, Form::persistent}) {
      const Order order{.kind = kind,
                        .count = 5,
                        .setup = {.form = form, .comm = comm},
                        .sources = {0},
                        .targets = {0}};
      int refused = 0;
      for (const Mistake& mistake : mistakes(uncommitted)) {
        if (!mistake.applies(kind)) continue;
        refused += compare_with_the_mpi(order, mistake, errors);
      }
      CHECK(refused >= 3, name_of(call_of(kind, mode_of(form))));
    }
  }
  OK(MPI_Type_free(&uncommitted));
}

}  // namespace mpitest
