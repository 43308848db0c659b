// Point-to-point calls between two ranks: their forms, their data and their statuses.
#include "ranks/messages.h"

#include <fstream>
#include <mutex>

#include "wide.h"

namespace mpitest {

void note_staged(const std::string& call, bool staged) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static std::ofstream file(text("staged-", world_rank()));
  if (staged) file << call << '\n';
}

void expect_status(const MPI_Status& status, int tag, int ints, MPI_Datatype type) {
  CHECK_EQUAL(status.MPI_SOURCE, other_rank());
  CHECK_EQUAL(status.MPI_TAG, tag);
  int size = 0;
  int found = 0;
  OK(MPI_Type_size(type, &size));
  const int ints_in_type = size / static_cast<int>(sizeof(int));
  OK(MPI_Get_count(&status, type, &found));
  CHECK_EQUAL(found, ints % ints_in_type == 0 ? ints / ints_in_type : MPI_UNDEFINED);
  OK(MPI_Get_elements(&status, type, &found));
  CHECK_EQUAL(found, ints);
}

namespace {

// Either side of the size from which an MPI waits for the receiver.
constexpr int kSizes[] = {3, 70'000};

template <class Count>
struct SendMode {
  const char* name;
  int (*blocking)(const void*, Count, MPI_Datatype, int, int, MPI_Comm);
  int (*with_request)(const void*, Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

  void send(const int* buffer, int count) const {
    note_staged(name);
    if (blocking != nullptr) return OK(blocking(buffer, count, MPI_INT, 1, kTag, MPI_COMM_WORLD));
    MPI_Request request = MPI_REQUEST_NULL;
    OK(with_request(buffer, count, MPI_INT, 1, kTag, MPI_COMM_WORLD, &request));
    const bool persistent = std::string_view(name).ends_with("_init");
    if (persistent) OK(MPI_Start(&request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (persistent) OK(MPI_Request_free(&request));
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SEND_MODE(name, nonblocking, suffix)                       \
  {"MPI_" #name, MPI_##name##suffix, nullptr},                     \
      {"MPI_" #nonblocking, nullptr, MPI_##nonblocking##suffix}, { \
    "MPI_" #name "_init", nullptr, MPI_##name##_init##suffix       \
  }
#define SEND_MODES(suffix)                                           \
  {SEND_MODE(Send, Isend, suffix), SEND_MODE(Bsend, Ibsend, suffix), \
   SEND_MODE(Ssend, Issend, suffix), SEND_MODE(Rsend, Irsend, suffix)}
// NOLINTEND(bugprone-macro-parentheses)

template <class Count>
void send_in_each(const std::vector<SendMode<Count>>& modes) {
  int first = 0;
  for (const SendMode<Count>& mode : modes) {
    for (const int count : kSizes) {
      const std::vector<int> values = counting(count, ++first);
      const Array<int> buffer(count, world_rank() == 0 ? values : std::vector<int>());
      if (world_rank() == 0) {
        hear_from(1);
        mode.send(buffer.data(), count);
      } else {
        MPI_Request request = staged_receive(buffer.data(), count);
        tell(0);
        wait_for(request);
      }
      buffer.expect(values, mode.name);
    }
  }
}

SCENARIO(send_modes) {
  std::vector<char> attached(kMiB);
  int size = kMiB;
  OK(MPI_Buffer_attach(attached.data(), size));
  send_in_each<int>(SEND_MODES());
#if MPI_VERSION >= 4
  send_in_each<MPI_Count>(SEND_MODES(_c));
#endif
  void* detached = nullptr;
  OK(MPI_Buffer_detach(&detached, &size));
}

// Each kind on rank 0 meets each on rank 1, in both directions.
SCENARIO(messages_between_memory_kinds) {
  constexpr int kKinds = static_cast<int>(Memory::registered) + 1;
  constexpr int kCount = 1000;
  for (int pair = 0; pair < kKinds * kKinds; ++pair) {
    const auto from = static_cast<Memory>(pair / kKinds);
    const auto to = static_cast<Memory>(pair % kKinds);
    const Array<int> send(kCount, counting(kCount, pair + world_rank()), {from});
    const Array<int> recv(kCount, {}, {to, 4});
    MPI_Status status{};
    note_staged("MPI_Sendrecv", on_gpu(from) || on_gpu(to));
    OK(MPI_Sendrecv(send.data(), kCount, MPI_INT, other_rank(), pair, recv.data(), kCount, MPI_INT,
                    MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status));
    expect_status(status, pair, kCount);
    recv.expect(counting(kCount, pair + other_rank()), text(name_of(from), " to ", name_of(to)));
  }
}

// Staged messages must neither overtake those on the host nor fall behind them.
SCENARIO(messages_keep_their_order) {
  constexpr int kMessages = 12;
  for (const Completer completer : all_completers()) {
    const int period = 2 + world_rank();
    std::vector<Array<int>> buffers;
    std::vector<MPI_Request> requests(kMessages);
    for (int i = 0; i < kMessages; ++i) {
      const bool on_device = i % period != 0;
      const Placement placement = on_device ? Placement() : kOnHost;
      const int count = i == 1 ? kSizes[1] : i + 1;
      int* buffer =
          buffers.emplace_back(count, std::vector{world_rank() == 0 ? i : -1}, placement).data();
      note_staged(world_rank() == 0 ? "MPI_Isend" : "MPI_Irecv", on_device);
      OK(world_rank() == 0 ? MPI_Isend(buffer, count, MPI_INT, 1, i, MPI_COMM_WORLD, &requests[i])
                           : MPI_Irecv(buffer, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                                       MPI_COMM_WORLD, &requests[i]));
    }
    const Completed completed = complete(completer, requests);
    CHECK_EQUAL(completed.failed_calls, 0);
    for (int i = 0; i < kMessages && world_rank() == 1; ++i) {
      expect_status(completed.statuses[i], i, i == 1 ? kSizes[1] : i + 1);
      buffers[i].expect({i});
    }
  }
}

// A way to take the other rank's next message. Some also send one, which nobody waits for here.
struct Receiver {
  const char* name;
  int (*call)(int* buffer, int count, MPI_Datatype type, MPI_Request* request, MPI_Status* status);
  bool answers = false;
  bool has_status = true;

  int receive(int* buffer, int count, MPI_Datatype type, MPI_Status& status) const {
    MPI_Request request = MPI_REQUEST_NULL;
    int code = call(buffer, count, type, &request, &status);
    if (request != MPI_REQUEST_NULL) code = MPI_Wait(&request, &status);
    if (request != MPI_REQUEST_NULL) OK(MPI_Request_free(&request));
    return code;
  }
};

MPI_Message next_message() {
  MPI_Message message = MPI_MESSAGE_NULL;
  OK(MPI_Mprobe(0, kTag, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
  return message;
}

#define RECEIVER(name, ...)                                                                   \
  #name, [](int* buffer, int count, MPI_Datatype type, [[maybe_unused]] MPI_Request* request, \
            [[maybe_unused]] MPI_Status* status) { __VA_ARGS__; }

std::vector<Receiver> receivers() {
  return {
      {RECEIVER(MPI_Recv, return MPI_Recv(buffer, count, type, 0, kTag, MPI_COMM_WORLD, status))},
      {RECEIVER(MPI_Irecv,
                return MPI_Irecv(buffer, count, type, 0, kTag, MPI_COMM_WORLD, request))},
      {RECEIVER(MPI_Recv_init,
                OK(MPI_Recv_init(buffer, count, type, 0, kTag, MPI_COMM_WORLD, request));
                return MPI_Start(request))},
      {RECEIVER(MPI_Mrecv, MPI_Message message = next_message();
                return MPI_Mrecv(buffer, count, type, &message, status))},
      {RECEIVER(MPI_Imrecv, MPI_Message message = next_message();
                return MPI_Imrecv(buffer, count, type, &message, request))},
      {RECEIVER(MPI_Sendrecv, return MPI_Sendrecv(nullptr, 0, MPI_INT, 0, kTag, buffer, count, type,
                                                  0, kTag, MPI_COMM_WORLD, status)),
       true},
      {RECEIVER(MPI_Sendrecv_replace, return MPI_Sendrecv_replace(buffer, count, type, 0, kTag, 0,
                                                                  kTag, MPI_COMM_WORLD, status)),
       true},
#if MPI_VERSION >= 4
      {RECEIVER(MPI_Recv,
                return WIDE(MPI_Recv)(buffer, count, type, 0, kTag, MPI_COMM_WORLD, status))},
      // MPICH 4.0.2 leaves their statuses unset.
      {RECEIVER(MPI_Isendrecv, return MPI_Isendrecv(nullptr, 0, MPI_INT, 0, kTag, buffer, count,
                                                    type, 0, kTag, MPI_COMM_WORLD, request)),
       true, false},
      {RECEIVER(MPI_Isendrecv_replace, return MPI_Isendrecv_replace(buffer, count, type, 0, kTag, 0,
                                                                    kTag, MPI_COMM_WORLD, request)),
       true, false},
#endif
  };
}

void take_answer(const Receiver& receiver, const std::vector<int>& places,
                 const std::vector<int>& before) {
  std::vector<int> answer(places.size());
  OK(MPI_Recv(answer.data(), static_cast<int>(answer.size()), MPI_INT, 1, kTag, MPI_COMM_WORLD,
              MPI_STATUS_IGNORE));
  if (!std::string_view(receiver.name).ends_with("replace")) return;
  for (int i = 0; i < std::ssize(places); ++i) CHECK_EQUAL(answer[i], before[places[i]]);
}

// Two elements of a type, whose ints are at `places`, take each length of message up to theirs.
void receive_each_length(MPI_Datatype type, const std::vector<int>& places) {
  constexpr int kRoom = 32;
  const std::vector<int> before = counting(kRoom, 100);
  for (const Receiver& receiver : receivers()) {
#if defined(MPICH) && MPICH_NUMVERSION < 40300000
    // It frees the type that it sends, on host buffers too.
    if (type != MPI_INT && std::string_view(receiver.name) == "MPI_Isendrecv_replace") continue;
#endif
    for (int length = 0; length <= std::ssize(places); ++length) {
      if (world_rank() == 0) {
        send_values(counting(length, 1));
        if (receiver.answers) take_answer(receiver, places, before);
        continue;
      }
      const Array<int> buffer(kRoom, before);
      MPI_Status status{};
      note_staged(receiver.name);
      OK(receiver.receive(buffer.data(), 2, type, status));
      if (receiver.has_status) expect_status(status, kTag, length, type);
      std::vector<int> expected = before;
      for (int i = 0; i < length; ++i) expected[places[i]] = i + 1;
      buffer.expect(expected, text(receiver.name, " of ", length));
    }
  }
}

SCENARIO(short_messages) {
  receive_each_length(MPI_INT, {0, 1});
  const auto with_type = [](const std::vector<int>& places, auto make, auto... arguments) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    OK(make(arguments..., MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    receive_each_length(type, places);
    OK(MPI_Type_free(&type));
  };
  with_type({0, 1, 2, 3, 4, 5}, MPI_Type_contiguous, 3);
  with_type({0, 1, 3, 4, 6, 7, 8, 9, 11, 12, 14, 15}, MPI_Type_vector, 3, 2, 3);
  const int lengths[] = {2, 1, 3};
  const int starts[] = {7, 5, 1};
  with_type({7, 8, 5, 1, 2, 3, 15, 16, 13, 9, 10, 11}, MPI_Type_indexed, 3, lengths, starts);
}

// The two columns' type and their communicator are freed while the requests are pending.
SCENARIO(messages_share_a_buffer) {
  constexpr int kRows = 500;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  OK(MPI_Type_vector(kRows, 1, 3, MPI_INT, &column));
  OK(MPI_Type_commit(&column));
  Comm comm = world_copy();
  const Array<int> matrix(std::int64_t{3} * kRows, {-1, world_rank(), -2});
  MPI_Request requests[4];
  for (const int side : {0, 1}) {
    STAGED(MPI_Irecv, matrix.data() + std::ptrdiff_t{2} * side, 1, column, other_rank(), side, comm,
           &requests[side]);
    STAGED(MPI_Isend, matrix.data() + 1, 1, column, other_rank(), side, comm, &requests[2 + side]);
  }
  OK(MPI_Type_free(&column));
  comm.free();
  OK(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
  matrix.expect({other_rank(), world_rank(), other_rank()});
}

// What the MPI leaves in a buffer that is too small is its own affair, so the host's is the model.
SCENARIO(truncated_messages) {
  constexpr int kRoom = 3;
  const std::vector<Completer> completers = all_completers();
  if (world_rank() == 0) {
    for (std::size_t i = 0; i < completers.size() + 2; ++i) send_values(counting(9, 1));
    return;
  }
  ErrorLog log({MPI_COMM_WORLD});
  const auto receive = [&](Placement placement) {
    const Array<int> buffer(kRoom, {-1}, placement);
    CHECK_EQUAL(class_of(MPI_Recv(buffer.data(), kRoom, MPI_INT, 0, kTag, MPI_COMM_WORLD,
                                  MPI_STATUS_IGNORE)),
                MPI_ERR_TRUNCATE);
    log.expect(1, MPI_ERR_TRUNCATE);
    return buffer.load();
  };
  const std::vector<int> model = receive(kOnHost);
  note_staged("MPI_Recv");
  CHECK(receive({}) == model);
  for (const Completer completer : completers) {
    const Array<int> buffer(kRoom, {-1});
    MPI_Request request = staged_receive(buffer.data(), kRoom);
    const MPI_Status status = complete(completer, {&request, 1}).statuses[0];
    CHECK(status.MPI_ERROR == MPI_ERR_TRUNCATE && status.MPI_SOURCE == 0 && status.MPI_TAG == kTag);
    log.expect(1, MPI_ERR_TRUNCATE);
    buffer.expect(model);
  }
}

SCENARIO(messages_to_nobody) {
  const Array<int> send(4, {world_rank()});
  const Array<int> recv(4, {-1});
  MPI_Status status{};
  OK(MPI_Send(send.data(), 4, MPI_INT, MPI_PROC_NULL, kTag, MPI_COMM_WORLD));
  OK(MPI_Recv(recv.data(), 4, MPI_INT, MPI_PROC_NULL, kTag, MPI_COMM_WORLD, &status));
  CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
  MPI_Message message = MPI_MESSAGE_NO_PROC;
  OK(MPI_Mrecv(recv.data(), 4, MPI_INT, &message, &status));
  STAGED(MPI_Sendrecv_replace, recv.data(), 4, MPI_INT, MPI_PROC_NULL, kTag, MPI_PROC_NULL, kTag,
         MPI_COMM_WORLD, &status);
  recv.expect({-1});

  // The ends of an open line.
  const bool first = world_rank() == 0;
  STAGED(MPI_Sendrecv, send.data(), 4, MPI_INT, first ? 1 : MPI_PROC_NULL, kTag, recv.data(), 4,
         MPI_INT, first ? MPI_PROC_NULL : 0, kTag, MPI_COMM_WORLD, &status);
  CHECK_EQUAL(status.MPI_SOURCE, first ? MPI_PROC_NULL : 0);
  recv.expect({first ? -1 : 0});
}

SCENARIO(invalid_messages) {
  struct Arguments {
    int count;
    MPI_Datatype type;
    int peer;
    int tag;
    int error_class;
  };
  const Arguments all[] = {{-1, MPI_INT, 0, kTag, MPI_ERR_COUNT},
                           {4, MPI_DATATYPE_NULL, 0, kTag, MPI_ERR_TYPE},
                           {4, MPI_INT, world_size(), kTag, MPI_ERR_RANK},
                           {4, MPI_INT, 0, -9, MPI_ERR_TAG}};
  ErrorLog log({MPI_COMM_WORLD});
  const Array<int> buffer(4, {5});
  for (const auto& [count, type, peer, tag, error_class] : all) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm world = MPI_COMM_WORLD;
    for (const int code :
         {MPI_Send(buffer.data(), count, type, peer, tag, world),
          MPI_Isend(buffer.data(), count, type, peer, tag, world, &request),
          MPI_Send_init(buffer.data(), count, type, peer, tag, world, &request),
          MPI_Recv(buffer.data(), count, type, peer, tag, world, MPI_STATUS_IGNORE),
          MPI_Irecv(buffer.data(), count, type, peer, tag, world, &request)}) {
      CHECK_EQUAL(class_of(code), error_class);
    }
    log.expect(5, error_class);
  }
  buffer.expect({5});
}

// The other ranks must not be needed for the first call on device memory.
SCENARIO(first_device_call_is_a_message) {
  if (world_rank() >= 2) return hear_from(0);
  const Array<int> buffer(1000, {world_rank() + 1});
  if (world_rank() == 0) {
    STAGED(MPI_Recv, buffer.data(), 1000, MPI_INT, 1, kTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    rank_0_tells_all(2);
  } else {
    STAGED(MPI_Send, buffer.data(), 1000, MPI_INT, 0, kTag, MPI_COMM_WORLD);
  }
  buffer.expect({2});
}

// Programs take one working allreduce as proof that messages work too.
SCENARIO(messages_after_a_probing_allreduce) {
  const Array<int> probe(1, {1});
  allreduce(Data::plain, MPI_IN_PLACE, probe.data(), 1, MPI_INT, MPI_SUM);
  probe.expect({2});
  const Array<int> send(1000, counting(1000, world_rank()));
  const Array<int> recv(1000);
  MPI_Request requests[] = {staged_receive(recv.data(), 1000), staged_send(send.data(), 1000)};
  OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
  recv.expect(counting(1000, other_rank()));
}

}  // namespace
}  // namespace mpitest
