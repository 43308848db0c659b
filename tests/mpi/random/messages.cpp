// The point-to-point steps.
#include "random/activities.h"

namespace mpitest {
namespace {

// One end of a message. A receive has room for more than comes.
class End final : public Activity {
 public:
  End(const Step& step, bool outgoing, int sender, int tag, bool replaces)
      : pattern_(pattern_of(step, outgoing)),
        outgoing_(outgoing),
        sender_(sender),
        tag_(tag),
        seed_(step.seed),
        bytes_((step.bytes + unit_of(step) - 1) / unit_of(step) * unit_of(step)),
        count_(static_cast<int>(bytes_ / pattern_.size()) +
               (outgoing || replaces ? 0 : step.seed % 3)),
        buffer_(count_ * pattern_.extent, placement_of(step, outgoing, pattern_)) {
    fill();
  }

  // `call` gets the buffer, the count and the datatype, and then the rest.
  void pass_to(auto call, auto... rest) const {
    OK(call(buffer_.data(), count_, pattern_.type, rest...));
  }
  void store_message_of(int sender) { buffer_.store(message_of(sender)); }

  void start() override { OK(MPI_Start(&request)); }
  void refill() override {
    ++seed_;
    fill();
  }
  void expect_result(const MPI_Status& status) const override {
    buffer_.expect(message_of(sender_), text(outgoing_ ? "sent" : "received", " message ", tag_));
    if (outgoing_) return;
    int count = 0;
    OK(MPI_Get_count(&status, pattern_.type, &count));
    CHECK_EQUAL(count, bytes_ / pattern_.size());
    CHECK_EQUAL(status.MPI_SOURCE, sender_);
    CHECK_EQUAL(status.MPI_TAG, tag_);
  }

 private:
  void fill() { buffer_.store(outgoing_ ? message_of(sender_) : Contents()); }

  Contents message_of(int sender) const {
    Bytes packed(std::min(bytes_, 16 * kPeriod));
    const std::uint64_t stream = scramble(seed_, sender, tag_);
    for (std::size_t i = 0; i < packed.size(); ++i) packed[i] = scramble(stream, i) >> 56;
    const unsigned char gap = outgoing_ ? 0xA0 : kBlank;
    return {pattern_.spread(0, bytes_ / pattern_.size(), packed, gap)};
  }

  Pattern pattern_;
  bool outgoing_;
  int sender_;
  int tag_;
  int seed_;
  std::int64_t bytes_;
  int count_;
  Buffer buffer_;
};

}  // namespace

// Tags differ from step to step, and all ranks post in the steps' order. So one wildcard leaves no
// doubt about the match.
Activities pass_messages(const Step& step, const Place& place, int tag) {
  MPI_Comm comm = place.comm;
  if (is_inter(comm)) return {};
  const std::string& call = step.call;
  const int self = rank_in(comm);
  const int size = size_of(comm);
  const int target = (self + step.peer) % size;
  const int sender = (self + size - step.peer % size) % size;
  const int source = own(step.ignores) == "source" ? MPI_ANY_SOURCE : sender;
  const bool persistent = call == "MPI_Send_init";
  const int wanted_tag = own(step.ignores) == "tag" && !persistent ? MPI_ANY_TAG : tag;
  const auto in = std::make_shared<End>(step, false, sender, tag, call == "MPI_Sendrecv_replace");
  const auto out = std::make_shared<End>(step, true, self, tag, false);

  MPI_Status status{};
  if (call == "MPI_Sendrecv_replace") {
    in->store_message_of(self);
    in->pass_to(MPI_Sendrecv_replace, target, tag, source, wanted_tag, comm, &status);
  } else if (call == "MPI_Sendrecv") {
    out->pass_to([&](auto... sent) {
      in->pass_to([&](auto... room) {
        return MPI_Sendrecv(sent..., target, tag, room..., source, wanted_tag, comm, &status);
      });
      return MPI_SUCCESS;
    });
  } else if (call == "MPI_Recv") {
    out->pass_to(MPI_Isend, target, tag, comm, &out->request);
    in->pass_to(MPI_Recv, source, wanted_tag, comm, &status);
  } else if (call == "MPI_Mrecv") {
    out->pass_to(MPI_Isend, target, tag, comm, &out->request);
    MPI_Message message = MPI_MESSAGE_NULL;
    OK(MPI_Mprobe(source, wanted_tag, comm, &message, MPI_STATUS_IGNORE));
    in->pass_to(MPI_Mrecv, &message, &status);
  } else if (persistent) {
    in->pass_to(MPI_Recv_init, source, wanted_tag, comm, &in->request);
    out->pass_to(MPI_Send_init, target, tag, comm, &out->request);
    for (const auto& end : {in, out}) {
      end->persistent = true;
      end->start();
    }
  } else {
    in->pass_to(MPI_Irecv, source, wanted_tag, comm, &in->request);
    if (call == "MPI_Send" || call == "MPI_Ssend") {
      out->pass_to(call == "MPI_Send" ? MPI_Send : MPI_Ssend, target, tag, comm);
    } else {
      out->pass_to(call == "MPI_Issend" ? MPI_Issend : MPI_Isend, target, tag, comm, &out->request);
    }
    if (call == "MPI_Request_free") OK(MPI_Request_free(&out->request));
  }
  if (in->request == MPI_REQUEST_NULL) in->expect_result(status);
  return {in, out};
}

}  // namespace mpitest
