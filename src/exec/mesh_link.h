#pragma once

#include <optional>

#include "exec/kernel_link.h"

namespace pmpiaccel::exec {

// Every member's workspace, and a mailbox in each for this group alone.
struct MeshLink : KernelLink {
  static constexpr std::size_t kMaxLinks = kernels::kMailboxes;
  static constexpr std::ptrdiff_t kMaxIdle = 8;

  MeshLink() = default;
  MeshLink(const MeshLink&) = delete;
  MeshLink& operator=(const MeshLink&) = delete;
  ~MeshLink() override;

  Task establish(Lane& lane, const std::vector<Member>& members) override;

  void oneshot(const Turn& turn, const kernels::Operands& operands);
  void twoshot(const Turn& turn, const kernels::Operands& operands) const;
  // `shares` has every rank's, or is empty.
  void direct(const kernels::Group& ranks, const Lane& lane, const kernels::Exchange& exchange,
              std::span<const kernels::Shares> shares) const;

 private:
  void reserve() override { own_mailbox_ = workspace->take_mailbox(); }

  std::array<kernels::Peer, kernels::kMaxMeshRanks> peers_of(const Lane& lane) const;

  std::optional<unsigned> own_mailbox_;
  std::vector<kernels::Address> mailboxes_;  // by node rank
  // Every link meets a cleaning, and the wrap of its flags, within its first calls.
  std::uint64_t next_round_ = (std::uint64_t{1} << 31) - 4;
  std::array<std::uint64_t, 2> cleaned_at_{};
};

}  // namespace pmpiaccel::exec
