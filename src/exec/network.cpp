#include "exec/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "exec/own_requests.h"

namespace pmpiaccel::exec {
namespace {

constexpr int kLetterTag = 0;
constexpr std::size_t kKeyBytes = sizeof(std::uint64_t);

// Receives none of their bytes, which the sender's program may have freed. That is an error, which
// only a blocking call is sure to return.
void discard_messages(MPI_Comm comm) {
  for (;;) {
    int found = 0;
    MPI_Status status;
    check_network(probe_for_any_own(comm, &found, &status));
    if (found == 0) return;
    PMPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, comm, MPI_STATUS_IGNORE);
  }
}

int tag_bound() {
  int* bound = nullptr;
  int found = 0;
  check_network(PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found));
  return *bound;
}

}  // namespace

void check_network(int code) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  PMPI_Error_string(code, text, &length);
  throw Error(fmt::format("a message between nodes failed: {}", text));
}

bool is_complete(MPI_Request& request) {
  int complete = 0;
  check_network(test_own(&request, &complete));
  return complete != 0;
}

Network::Network(MPI_Comm comm, std::vector<Address> addresses)
    : comm_(comm), addresses_(std::move(addresses)), tag_bound_(tag_bound()) {}

Network::~Network() {
  // Only news of a failure and the data of failed calls can be left. Each rank discards whatever
  // comes until all have sent theirs, since UCX warns of what it finds at the end.
  try {
    const auto drain = [this] {
      do {
        discard_messages(comm_);
        complete_letters();
      } while (!under_way_.empty());
    };
    drain();
    MPI_Request all_have_sent = MPI_REQUEST_NULL;
    check_network(PMPI_Ibarrier(comm_, &all_have_sent));
    while (!is_complete(all_have_sent)) drain();
    drain();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the job is ending
  }
  // The communicator is left to MPI_Finalize: MPICH 5 aborts if one is freed with such news unread.
}

std::weak_ptr<const void> Network::send(int world_rank, std::uint64_t key,
                                        std::span<const std::byte> text) {
  auto letter = std::make_shared<Letter>();
  std::vector<std::byte>& bytes = letter->bytes;
  bytes.resize(kKeyBytes + text.size());
  std::memcpy(bytes.data(), &key, kKeyBytes);
  std::ranges::copy(text, bytes.begin() + kKeyBytes);
  const std::scoped_lock lock(mutex_);
  check_network(PMPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, world_rank,
                           kLetterTag, comm_, &letter->request));
  if (!is_complete(letter->request)) under_way_.push_back(letter);
  return letter;
}

bool Network::receive(std::uint64_t key, std::span<std::byte> text) {
  const std::scoped_lock lock(mutex_);
  if (!arrived_.contains(key)) move_letters();
  const auto letter = arrived_.extract(key);
  if (!letter) return false;
  const auto found = std::span(letter.mapped()).subspan(kKeyBytes);
  if (found.size() != text.size()) throw Error("the ranks are not in the same collective call");
  std::ranges::copy(found, text.begin());
  return true;
}

std::optional<std::string> Network::peek(std::uint64_t key) {
  const std::scoped_lock lock(mutex_);
  move_letters();
  const auto letter = arrived_.find(key);
  if (letter == arrived_.end()) return std::nullopt;
  const auto text = std::span(letter->second).subspan(kKeyBytes);
  return std::string(reinterpret_cast<const char*>(text.data()), text.size());
}

void Network::poll() {
  const std::scoped_lock lock(mutex_);
  move_letters();
}

void Network::abandon(std::span<const MPI_Request> sends,
                      std::unique_ptr<gpu::PinnedPool::Lease> staging) {
  const std::scoped_lock lock(mutex_);
  for (MPI_Request send : sends) {
    under_way_.emplace_back(std::make_shared<Letter>())->request = send;
  }
  abandoned_.push_back(std::move(staging));
}

void Network::move_letters() {
  for (;;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    check_network(probe_own(kLetterTag, comm_, &found, &message, &status));
    if (found == 0) break;
    int bytes = 0;
    check_network(PMPI_Get_count(&status, MPI_BYTE, &bytes));
    Letter& letter = *under_way_.emplace_back(std::make_shared<Letter>());
    letter = {.bytes = std::vector<std::byte>(bytes), .incoming = true};
    check_network(PMPI_Imrecv(letter.bytes.data(), bytes, MPI_BYTE, &message, &letter.request));
  }
  complete_letters();
}

void Network::complete_letters() {
  under_way_.remove_if([this](const std::shared_ptr<Letter>& letter) {
    if (!is_complete(letter->request)) return false;
    if (!letter->incoming) return true;
    std::uint64_t key = 0;
    std::memcpy(&key, letter->bytes.data(), kKeyBytes);
    arrived_.emplace(key, std::move(letter->bytes));
    return true;
  });
}

}  // namespace pmpiaccel::exec
