// Calls that must fail: invalid ones, ones that PMPIACCEL_STRICT refuses, and ones that meet a
// fault.
#include "ranks/calls.h"
#include "ranks/completion.h"
#include "ranks/simulator.h"
#include "wide.h"

namespace mpitest {
namespace {

struct Arguments {
  void* send;
  void* recv;
  MPI_Comm comm;
  int send_count;
  int recv_count = send_count;
  MPI_Datatype send_type = MPI_INT;
  MPI_Datatype recv_type = MPI_INT;
  MPI_Op op = MPI_SUM;
  bool has_request = true;
};

struct Mistake {
  const char* name;
  std::function<void(Arguments&)> make;
};

// Makes one of the calls, under its MPI_ or its PMPI_ name.
using Caller = std::function<int(const Arguments&, bool by_pmpi_name)>;

#define CALL(name) (by_pmpi_name ? PMPI_##name : MPI_##name)
#define WIDE_CALL(name) (by_pmpi_name ? WIDE(PMPI_##name) : WIDE(MPI_##name))

Caller reduction_caller(Form form) {
  return [form](const Arguments& a, bool by_pmpi_name) {
    MPI_Request request = MPI_REQUEST_NULL;
    const auto call = [&](auto function, auto... last) {
      return function(a.send, a.recv, a.send_count, a.send_type, a.op, a.comm, last...);
    };
    if (form == Form::blocking) return call(CALL(Allreduce));
    if (form == Form::wide) return call(WIDE_CALL(Allreduce));
    MPI_Request* place = a.has_request ? &request : nullptr;
    return form == Form::nonblocking ? call(CALL(Iallreduce), place)
                                     : call(WIDE_CALL(Iallreduce), place);
  };
}

int call_alltoallv(const Arguments& a, bool by_pmpi_name) {
  const std::array send_counts{a.send_count, a.send_count};
  const std::array recv_counts{a.recv_count, a.recv_count};
  const std::array places{0, std::max(a.send_count, a.recv_count)};
  // MPICH sees two buffers as aliased only if they share their counts too.
  return CALL(Alltoallv)(a.send, (a.send == a.recv ? recv_counts : send_counts).data(),
                         places.data(), a.send_type, a.recv, recv_counts.data(), places.data(),
                         a.recv_type, a.comm);
}

// The MPI's own answer, on host buffers, is the one to give.
void compare_with_the_mpi(const Caller& caller, const Mistake& mistake, int count, MPI_Comm comm) {
  ErrorLog errors({comm, MPI_COMM_WORLD, MPI_COMM_SELF});
  const auto attempt = [&](Memory memory, bool by_pmpi_name) {
    const Array<int> send(4 * count, {1}, {memory});
    const Array<int> recv(4 * count, {}, {memory});
    Arguments arguments{send.data(), recv.data(), comm, count};
    mistake.make(arguments);
    note(Call::allreduce, Data::invalid, comm, 0);
    const int error = class_of(caller(arguments, by_pmpi_name));
    send.expect({1}, text("the send buffer after ", mistake.name));
    recv.expect({}, text("the receive buffer after ", mistake.name));
    return std::pair(error, errors.take());
  };
  const auto [expected, expected_entries] = attempt(Memory::host, true);
  CHECK(expected != MPI_SUCCESS && expected_entries.size() == 1, mistake.name);
  for (const Memory memory : {Memory::host, Memory::device}) {
    const auto [error, entries] = attempt(memory, false);
    CHECK_EQUAL(error, expected, mistake.name, " on ", name_of(memory));
    CHECK(entries == expected_entries, mistake.name, " on ", name_of(memory), " called ",
          entries.size(), " handlers");
  }
}

#ifdef OPEN_MPI
// The blocks are apart, so Open MPI takes this. MPICH refuses it for its one base address.
SCENARIO(alltoallv_within_one_buffer) {
  const std::array counts{1, 1};
  const std::array sent_from{0, 1};
  const std::array received_at{2, 3};
  for (const Memory memory : {Memory::device, world_rank() == 0 ? Memory::host : Memory::device}) {
    const Buffer both(4 * sizeof(int), {memory});
    std::array values{10 * world_rank(), 10 * world_rank() + 1, -1, -1};
    OK(cudaMemcpy(both.data(), values.data(), sizeof values, cudaMemcpyDefault));
    OK(MPI_Alltoallv(both.data(), counts.data(), sent_from.data(), MPI_INT, both.data(),
                     counts.data(), received_at.data(), MPI_INT, MPI_COMM_WORLD));
    OK(cudaMemcpy(values.data(), both.data(), sizeof values, cudaMemcpyDefault));
    CHECK(values[2] == world_rank() && values[3] == 10 + world_rank());
  }
}
#endif

std::vector<Mistake> common_mistakes(MPI_Datatype uncommitted) {
  return {{"no type", [](Arguments& a) { a.send_type = MPI_DATATYPE_NULL; }},
          {"an uncommitted type", [=](Arguments& a) { a.send_type = uncommitted; }},
          {"no communicator", [](Arguments& a) { a.comm = MPI_COMM_NULL; }},
#ifdef MPICH  // Open MPI checks for none of these in all calls.
          {"an operation for a type", [](Arguments& a) { a.send_type = MPI_SUM; }},
          {"a type for a communicator", [](Arguments& a) { a.comm = MPI_INT; }},
          {"aliased buffers", [](Arguments& a) { a.send = a.recv; }},
          {"no send buffer", [](Arguments& a) { a.send = nullptr; }},
          {"no receive buffer", [](Arguments& a) { a.recv = nullptr; }},
#endif
          {"receiving in place", [](Arguments& a) { a.recv = MPI_IN_PLACE; }}};
}

Mistake unsuited(const char* name, MPI_Op op, MPI_Datatype type) {
  return {name, [=](Arguments& a) {
            a.op = op;
            a.send_type = type;
          }};
}

MPI_Datatype pair_of_ints() {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  OK(MPI_Type_contiguous(2, MPI_INT, &type));
  return type;
}

template <class AnyCall>
void expect_refusal(AnyCall& call, ErrorLog& errors) {
  CHECK_EQUAL(class_of(call.attempt()), MPI_ERR_OTHER);
  errors.expect(1, MPI_ERR_OTHER);
  call.expect_untouched();
}

void fail_once_on_rank_1() {
  CHECK(simulated());
  if (world_rank() == 1) SIM_FUNCTION(sim_fail)(argument().c_str(), 1, kSimOnce, 0);
}

void go_on_after_a_fault() {
  // No kernel is left waiting.
  OK(cudaDeviceSynchronize());
  try_each_call({.data = Data::after_failure});
  try_each_call(all_in(Memory::host));
  try_each_call({.comm = world_copy(), .data = Data::after_failure});
}

template <class AnyCall>
void meet_a_fault(AnyCall call, MPI_Comm comm = MPI_COMM_WORLD) {
  {
    ErrorLog errors({comm});
    fail_once_on_rank_1();
    CHECK_EQUAL(outcome_of(call), MPI_ERR_OTHER);
    errors.expect(1, MPI_ERR_OTHER);
  }
  go_on_after_a_fault();
}

// Across nodes, a rank may be able to finish.
template <class AnyCall>
void survive_a_fault(AnyCall warm_up, AnyCall call, Call name, std::int64_t bytes,
                     Data data = Data::plain) {
  warm_up.run();
  const std::size_t colon = argument().find(':');
  const std::string function = argument().substr(0, colon);
  {
    ErrorLog errors({MPI_COMM_WORLD});
    if (world_rank() == 1) {
      SIM_FUNCTION(sim_fail)(function.c_str(), std::stoi(argument().substr(colon + 1)), kSimOnce,
                             0);
    }
    const int error = outcome_of(call);
    CHECK_EQUAL(SIM_FUNCTION(sim_faults)(function.c_str()), world_rank() == 1 ? 1 : 0);
    if (error == MPI_SUCCESS && world_rank() != 1) {
      // It needed nothing more of the rank that failed.
      note(name, data, MPI_COMM_WORLD, bytes, bytes);
      call.expect_result();
    } else {
      CHECK_EQUAL(error, MPI_ERR_OTHER);
      errors.expect(1, MPI_ERR_OTHER);
    }
  }
  go_on_after_a_fault();
}

Form form_in_argument() {
  return argument().ends_with(",nonblocking") ? Form::nonblocking : Form::blocking;
}

}  // namespace

SCENARIO(invalid_reductions) {
  MPI_Datatype uncommitted = pair_of_ints();
  MPI_Datatype derived = pair_of_ints();
  OK(MPI_Type_commit(&derived));
  std::vector<Mistake> mistakes = common_mistakes(uncommitted);
  mistakes.insert(mistakes.end(), {unsuited("no operation", MPI_OP_NULL, MPI_INT),
                                   unsuited("the greatest complex", MPI_MAX, MPI_C_DOUBLE_COMPLEX),
                                   unsuited("the bits of a float", MPI_BAND, MPI_FLOAT),
                                   unsuited("the sum of bools", MPI_SUM, MPI_C_BOOL),
                                   unsuited("the location of an int", MPI_MINLOC, MPI_INT),
                                   unsuited("a one-sided operation", MPI_REPLACE, MPI_INT),
                                   unsuited("the sum of a derived type", MPI_SUM, derived)});
#ifdef MPICH
  mistakes.push_back(unsuited("a type for an operation", MPI_INT, MPI_INT));
#endif
  const Comm comm = world_copy();
  for (const Form form : kForms) {
    for (const Mistake& mistake : mistakes) {
      compare_with_the_mpi(reduction_caller(form), mistake, 4, comm);
    }
    // The ranks are still in step.
    Reduction(4, {.form = form, .comm = comm}).run();
  }
#ifdef MPICH
  compare_with_the_mpi(reduction_caller(Form::nonblocking),
                       {"no request", [](Arguments& a) { a.has_request = false; }}, 4, comm);
#endif
  // In a blocking reduction MPICH 4.0 crashes on it, so there is no answer to compare with.
  compare_with_the_mpi(reduction_caller(Form::nonblocking),
                       {"a negative count", [](Arguments& a) { a.send_count = -1; }}, 4, comm);
  {
    ErrorLog errors({comm});
    const Array<int> values(4);
    CHECK_EQUAL(class_of(MPI_Allreduce(MPI_IN_PLACE, values.data(), -1, MPI_INT, MPI_SUM, comm)),
                MPI_ERR_COUNT);
    errors.expect(1, MPI_ERR_COUNT);
  }
  // Large enough to be cut into segments.
  compare_with_the_mpi(reduction_caller(Form::blocking),
                       unsuited("the bits of many floats", MPI_BAND, MPI_FLOAT), 600'000, comm);
  const Comm inter(MPI_Intercomm_create, MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - world_rank(), 0);
  for (const Form form : kBlockingAndNot) {
    compare_with_the_mpi(reduction_caller(form),
                         {"in place between groups", [](Arguments& a) { a.send = MPI_IN_PLACE; }},
                         4, inter);
  }
  try_each_call({.comm = comm});
  OK(MPI_Type_free(&uncommitted));
  OK(MPI_Type_free(&derived));
}

// For two ranks.
SCENARIO(invalid_exchanges) {
  MPI_Datatype uncommitted = pair_of_ints();
  std::vector<Mistake> mistakes = common_mistakes(uncommitted);
  mistakes.insert(
      mistakes.end(),
      {{"a negative send count", [](Arguments& a) { a.send_count = -1; }},
       {"a negative receive count", [](Arguments& a) { a.recv_count = -1; }},
       {"no receive type", [](Arguments& a) { a.recv_type = MPI_DATATYPE_NULL; }},
       {"an uncommitted receive type", [=](Arguments& a) { a.recv_type = uncommitted; }}});
  const Comm comm = world_copy();
  for (const Mistake& mistake : mistakes) {
    compare_with_the_mpi(call_alltoallv, mistake, 4, comm);
    Exchange(even(4), {.comm = comm}).run();
  }
  OK(MPI_Type_free(&uncommitted));
}

// Rank 0 corrects its mistake while the others already wait in the right call.
SCENARIO(mistake_on_one_rank) {
  const Comm comm = world_copy();
  for (const Form form : kBlockingAndNot) {
    for (const Mistake& mistake : {unsuited("no type", MPI_SUM, MPI_DATATYPE_NULL),
                                   unsuited("the bits of a float", MPI_BAND, MPI_FLOAT)}) {
      if (world_rank() == 0) compare_with_the_mpi(reduction_caller(form), mistake, 4, comm);
      Reduction(4, {.form = form, .comm = comm}).run();
    }
  }
}

// For two ranks. The standard forbids it, but MPICH fills the start of the block.
SCENARIO(receive_count_too_large) {
  const bool root = world_rank() == 0;
  const Array<int> send(2, {7});
  const Array<int> recv(4, {-1});
  const std::array send_counts{root ? 0 : 2, 0};
  const std::array recv_counts{0, root ? 4 : 0};
  const std::array places{0, 0};
  alltoallv(Data::irregular, send.data(), send_counts.data(), places.data(), MPI_INT, recv.data(),
            recv_counts.data(), places.data(), MPI_INT);
  recv.expect(root ? std::vector{7, 7, -1, -1} : std::vector{-1});
}

SCENARIO(fatal_mistake) {
  const Array<float> values(4, {1});
  MPI_Allreduce(MPI_IN_PLACE, values.data(), 4, MPI_FLOAT, MPI_BAND, MPI_COMM_WORLD);
}

// With NCCL forced, strictly.
SCENARIO(strict_blocking) {
  const Comm comm = world_copy();
  ErrorLog errors({comm});
  for (const bool in_place : {false, true}) {
    Reduction shorts(100, {.in_place = in_place, .comm = comm}, MPI_SHORT);
    expect_refusal(shorts, errors);
  }
  Reduction to_device(100, {.send = {Memory::host}, .comm = comm});
  expect_refusal(to_device, errors);
  Exchange from_host(even(10), {.send = {Memory::host}, .comm = comm});
  expect_refusal(from_host, errors);

  // A rank with host buffers is already in the MPI's call, and gets its result.
  Reduction mixed(100, all_in(world_rank() == 0 ? Memory::host : Memory::device, {.comm = comm}));
  if (world_rank() == 0) {
    mixed.run();
  } else {
    expect_refusal(mixed, errors);
  }
  Reduction(100, all_in(Memory::host, {.comm = comm}), MPI_SHORT).run();
  try_each_call(all_in(Memory::host, {.comm = comm}));
  try_each_call({.comm = comm});
}

// With NCCL forced, strictly. The ranks vote on the first call, and not on the second.
SCENARIO(strict_nonblocking) {
  const Comm comm = world_copy();
  ErrorLog errors({comm});
  const Setup setup{.form = Form::nonblocking, .comm = comm};
  for (const Completer completer : all_completers()) {
    Reduction served(100, setup);
    Reduction shorts(100, setup, MPI_SHORT);
    const Array<long double> wide(1, {1.5L});
    for (const bool votes : {true, false}) {
      std::array requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
      OK(MPI_Ibarrier(comm, requests.data()));
      OK(votes ? shorts.attempt()
               : MPI_Iallreduce(MPI_IN_PLACE, wide.data(), 1, MPI_LONG_DOUBLE, MPI_SUM, comm,
                                &shorts.request));
      served.start();
      requests[1] = shorts.request;
      requests[2] = served.request;
      const Completed completed = complete(completer, requests);
      OK(completed.statuses[0].MPI_ERROR);
      CHECK_EQUAL(completed.statuses[1].MPI_ERROR, MPI_ERR_OTHER);
      OK(completed.statuses[2].MPI_ERROR);
      CHECK_EQUAL(completed.failed_calls, completer.way == Way::get_status ? 2 : 1);
      errors.expect(completed.failed_calls, MPI_ERR_OTHER);
      served.expect_result();
    }
    shorts.expect_untouched();
    CHECK_EQUAL(wide.load()[0], 1.5L);
  }
}

// The argument of each of these names the call that fails.
SCENARIO(fault_in_a_reduction) {
  Reduction(5000).run();
  meet_a_fault(Reduction(5000));
}

SCENARIO(fault_in_a_nonblocking_reduction) {
  Reduction(5000, {.form = Form::nonblocking}).run();
  meet_a_fault(Reduction(5000, {.form = Form::nonblocking}));
}

SCENARIO(fault_in_an_exchange) {
  Exchange(even(5000)).run();
  meet_a_fault(Exchange(even(5000)));
}

// World rank 1 comes first, and so leads the ranks on a shared GPU.
SCENARIO(fault_in_the_leader) {
  const Comm comm = world_part(0, world_rank() == 1 ? 0 : 1);
  Reduction(kLargeInts, {.comm = comm}).run();
  meet_a_fault(Reduction(kLargeInts, {.comm = comm}), comm);
}

// The argument is FUNCTION:NTH, perhaps with ",nonblocking".
SCENARIO(fault_in_a_reduction_across_nodes) {
  const Form form = form_in_argument();
  survive_a_fault(Reduction(kLargeInts), Reduction(kLargeInts, {.form = form, .seed = 1}),
                  form == Form::blocking ? Call::allreduce : Call::iallreduce,
                  kLargeInts * sizeof(int));
}

SCENARIO(fault_in_an_exchange_across_nodes) {
  const Form form = form_in_argument();
  survive_a_fault(Exchange(even(kMediumInts)),
                  Exchange(even(kMediumInts), {.form = form, .seed = 1}),
                  form == Form::blocking ? Call::alltoallv : Call::ialltoallv,
                  world_size() * kMediumInts * std::int64_t{sizeof(int)});
}

// With one rank on the host, the others stage through the library's own messages.
SCENARIO(fault_in_a_staged_call_across_nodes) {
  const Setup setup = all_in(world_rank() == 0 ? Memory::host : Memory::device,
                             {.form = Form::nonblocking, .data = Data::mixed});
  survive_a_fault(Reduction(kLargeInts, setup), Reduction(kLargeInts, setup), Call::iallreduce,
                  kLargeInts * sizeof(int), Data::mixed);
}

SCENARIO(fatal_fault) {
  Exchange exchange(even(5000));
  fail_once_on_rank_1();
  exchange.attempt();
}

}  // namespace mpitest
