// A communicator's latest routed calls. One that is made again, on any buffers, is restarted as a
// persistent call is, which halves its time to the launch.
#pragma once

#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "plan/selector.h"

namespace pmpiaccel::runtime {

struct Admission;
struct Buffers;
struct Description;
struct Team;
class RoutedOperation;

// All that a call's plan depends on, apart from its addresses and its peers' ballots.
class Signature {
 public:
  // Empty if the call is not worth keeping.
  Signature(const Description& call, const Buffers& buffers, const Team& team,
            const Admission& admission);

  std::span<const std::uint64_t> words() const { return {words_.data(), words_.size()}; }

 private:
  boost::container::static_vector<std::uint64_t, 16 + 4 * plan::kMaxSharedRanks> words_;
};

class Repeats {
 public:
  // Null unless such a call has succeeded, and nothing else holds it.
  std::shared_ptr<RoutedOperation> find(const Signature& signature) const;
  void keep(const Signature& signature, std::shared_ptr<RoutedOperation> operation);
  // Operations hold their team, so this must come before the team can go.
  void clear() { kept_.clear(); }

 private:
  struct Kept {
    std::uint64_t first_word;
    std::vector<std::uint64_t> signature;
    std::shared_ptr<RoutedOperation> operation;
  };

  std::vector<Kept> kept_;
  std::size_t next_to_go_ = 0;
};

}  // namespace pmpiaccel::runtime
