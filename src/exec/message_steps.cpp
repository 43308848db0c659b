// The steps that send and receive through the MPI's point-to-point calls.
#include "exec/executor.h"
#include "exec/own_requests.h"

namespace pmpiaccel::exec {
namespace {

bool has_ended(MPI_Request& request) {
  int complete = 0;
  return test_own(&request, &complete) != MPI_SUCCESS || complete != 0;
}

}  // namespace

template <class Function>
void Executor::start_message(Function function, int peer, plan::Region region, bool incoming) {
  const NetworkLane& lane = *turn_->lanes().network;
  const Network& network = lane.network();
  Message& message = messages_.emplace_back(MPI_REQUEST_NULL, incoming);
  check_network(function(pointer(region.place), static_cast<int>(region.bytes), MPI_BYTE,
                         lane.world_rank(peer), network.data_tag(lane.serial()), network.comm(),
                         &message.request));
}

void Executor::take(const plan::Send& step) {
  start_message(PMPI_Isend, step.peer, step.from, false);
}

void Executor::take(const plan::Receive& step) {
  start_message(PMPI_Irecv, step.peer, step.to, true);
}

Task Executor::take(const plan::AwaitMessages& step) {
  for (std::size_t i = 0; i < step.count; ++i) {
    co_await until([&] { return is_complete(messages_[i].request); }, [this] { keep_watch(); });
  }
  // What came from a peer that has given up may have been overwritten by its program.
  turn_->throw_if_told();
  messages_.erase(messages_.begin(), messages_.begin() + static_cast<std::ptrdiff_t>(step.count));
}

// A receive can be cancelled. A send can't, and a peer that has given up takes it only at the end.
Task Executor::abandon_messages() {
  std::vector<MPI_Request> sends;
  for (Message& message : messages_) {
    if (message.request == MPI_REQUEST_NULL) continue;
    if (!message.incoming) {
      sends.push_back(message.request);
      continue;
    }
    PMPI_Cancel(&message.request);
    co_await until([&] { return has_ended(message.request); });
  }
  // Once the call returns, the program may change or free a host buffer that these read. By then
  // each peer must have read it, or be able to hear of the failure.
  if (call_.memory() == plan::Memory::host) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    co_await until([&] {
      std::erase_if(sends, has_ended);
      return sends.empty() || std::chrono::steady_clock::now() > deadline;
    });
  }
  if (!messages_.empty()) turn_->lanes().network->network().abandon(sends, std::move(staging_));
  messages_.clear();
}

}  // namespace pmpiaccel::exec
