// Any collective with made-up data: it fills its buffers, notes itself and checks every byte.
#pragma once

#include "ranks/any_call.h"
#include "ranks/patterns.h"

namespace mpitest {

constexpr int kNobody = -1;

// All ranks in it are world ranks.
struct Order {
  Kind kind{};
  // Of each block or part, in units. Where the call lets them differ, the most.
  std::int64_t count = 1;
  int root = 0;
  Setup setup{};
  bool has_empty_blocks = true;
  // For an exchange. With a type for each block, the two take turns.
  int unit = sizeof(int);
  Pattern send{};
  Pattern recv{};
  bool from_the_bottom = false;
  // For a reduction, whose unit is an element.
  Arithmetic arithmetic = predefined();
  // For the calls among neighbours.
  std::vector<int> sources{};
  std::vector<int> targets{};
};

std::vector<Kind> kinds_from(Kind first, Kind last);
bool may_be_in_place(Kind kind);

class AnyCollective {
 public:
  explicit AnyCollective(Order order);
  AnyCollective(const AnyCollective&) = delete;
  ~AnyCollective();

  const AnyArguments& arguments() const { return arguments_; }
  // A persistent call is started twice, with other data.
  void run();
  // The parts of that, without a note. `request` is null, or this call's persistent one.
  void start(MPI_Request& request) const;
  void expect_result() const;
  void refill();
  void expect_untouched() const;
  bool moves_device_bytes() const;

 private:
  struct Block {
    int peer;  // or kNobody, if the block is to be left alone
    std::int64_t count;
    const Pattern* pattern;
    std::int64_t offset = 0;
  };
  struct Side {
    std::vector<Block> blocks;
    std::optional<Buffer> buffer;

    std::int64_t bytes() const;
  };

  std::int64_t units(int from, int to) const;
  std::int64_t largest_block() const;
  std::int64_t plan_parts();
  void plan_reduction();
  void plan_exchange();
  void plan_blocks(Side& side, const std::vector<int>& peers, bool outgoing) const;
  void describe(Side& side, AnyArguments::Half& half, bool outgoing);

  Stretch filled(const Block& block, int from, int to, bool in_send_buffer) const;
  Stretch reduced(std::span<const int> ranks, std::int64_t first, std::int64_t count,
                  bool in_send_buffer) const;
  void fill();
  Contents sent() const;
  Contents before() const;
  Contents after() const;
  void expect(const Contents& received) const;
  Data data() const;

  Order order_;
  const Kind kind_;
  const int self_ = world_rank();
  std::vector<int> peers_;
  bool in_place_ = false;  // on this rank
  int start_ = 0;          // how often it has run
  // Of a reduction's elements.
  std::int64_t total_ = 0;
  std::int64_t first_kept_ = 0;
  std::int64_t bytes_sent_ = 0;
  Side send_;
  Side recv_;
  AnyArguments arguments_;
  std::vector<MPI_Datatype> made_types_;
};

}  // namespace mpitest
