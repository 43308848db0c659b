// The library's own messages between nodes. They travel on a private copy of MPI_COMM_WORLD, so
// they never match the application's.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "gpu/pinned_pool.h"

namespace pmpiaccel::exec {

class Network {
 public:
  struct Address {
    int node;
    int node_rank;
  };

  // Takes over `comm`, whose errors must return. `addresses` has one for each of its ranks.
  Network(MPI_Comm comm, std::vector<Address> addresses);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  // On all ranks together.
  ~Network();

  MPI_Comm comm() const { return comm_; }
  const Address& address_of(int world_rank) const { return addresses_[world_rank]; }

  // Letters are matched by a key, as a tag is too short to name a communicator and a call. The
  // result expires once the letter needs no more of this process.
  std::weak_ptr<const void> send(int world_rank, std::uint64_t key,
                                 std::span<const std::byte> text);
  // False if it has not come yet.
  bool receive(std::uint64_t key, std::span<std::byte> text);
  // Leaves it where it is.
  std::optional<std::string> peek(std::uint64_t key);
  void poll();

  // For a call's data. Turns keep those in order, so it only keeps a failed call's from the next's.
  int data_tag(std::uint64_t serial) const {
    return 1 + static_cast<int>(serial % (tag_bound_ - 1));
  }
  // Keeps sends that no peer expects any more, and their memory.
  void abandon(std::span<const MPI_Request> sends, std::unique_ptr<gpu::PinnedPool::Lease> staging);

 private:
  struct Letter {
    MPI_Request request = MPI_REQUEST_NULL;
    std::vector<std::byte> bytes;  // the key, then the text
    bool incoming = false;
  };

  void move_letters();
  void complete_letters();

  MPI_Comm comm_;
  std::vector<Address> addresses_;
  int tag_bound_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Letter>> under_way_;
  std::unordered_map<std::uint64_t, std::vector<std::byte>> arrived_;
  std::vector<std::unique_ptr<gpu::PinnedPool::Lease>> abandoned_;
};

// For calls on the private communicator, which tell no handler of the application's. Throws Error.
void check_network(int code);
bool is_complete(MPI_Request& request);

}  // namespace pmpiaccel::exec
