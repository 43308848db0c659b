// The calls with made-up data: each fills its buffers, notes itself and checks every byte.
#pragma once

#include <optional>

#include "ranks/arithmetic.h"

namespace mpitest {

// The wide forms are the ones that end in _c.
enum class Form { blocking, nonblocking, persistent, wide, wide_nonblocking, wide_persistent };
inline constexpr std::array kForms{Form::blocking, Form::nonblocking, Form::wide,
                                   Form::wide_nonblocking};
inline constexpr std::array kAllForms{Form::blocking,         Form::nonblocking,
                                      Form::persistent,       Form::wide,
                                      Form::wide_nonblocking, Form::wide_persistent};
inline constexpr std::array kBlockingAndNot{Form::blocking, Form::nonblocking};

constexpr Mode mode_of(Form form) { return static_cast<Mode>(static_cast<int>(form) % kModes); }

// `call` gets one of the three functions, and the arguments that follow the communicator.
template <class Caller>
int call_in_form(Form form, MPI_Request& request, Caller call, auto blocking, auto nonblocking,
                 auto init) {
  if (mode_of(form) == Mode::blocking) return call(blocking);
  if (mode_of(form) == Mode::nonblocking) return call(nonblocking, &request);
  const int code = request == MPI_REQUEST_NULL ? call(init, MPI_INFO_NULL, &request) : MPI_SUCCESS;
  return code == MPI_SUCCESS ? MPI_Start(&request) : code;
}

// What the calls have in common.
struct Setup {
  Form form = Form::blocking;
  bool in_place = false;
  Placement send{};
  Placement recv{};
  MPI_Comm comm = MPI_COMM_WORLD;
  // The same on all ranks. Calls that could be confused need different ones.
  int seed = 0;
  // Needed where this rank's own arguments don't tell.
  std::optional<Data> data{};
};

inline Setup all_in(Memory memory, Setup setup = {}) {
  setup.send.memory = setup.recv.memory = memory;
  return setup;
}

class CheckedCall {
 public:
  void* send() const { return send_ ? send_->data() : MPI_IN_PLACE; }
  void* recv() const { return recv_->data(); }
  // Makes the call without noting it, and returns the MPI's code. A persistent one is made at first
  // use, and started each time.
  virtual int attempt() = 0;
  // Changes the inputs, for another start.
  void reseed(int seed);
  // A blocking form also ends here.
  void start();
  // Waits for `request`, unless something else has, and checks the result.
  void finish();
  // Also frees a persistent request.
  void run();
  void expect_result() const;
  void expect_untouched() const;

  MPI_Request request = MPI_REQUEST_NULL;

 protected:
  CheckedCall(const Setup& setup, MPI_Datatype type);
  // Also fills the buffers, so it comes last in a constructor.
  void allocate(std::int64_t send_bytes, std::int64_t recv_bytes);

  Setup setup_;
  const Element& element_;
  std::vector<int> peers_;

 private:
  virtual void note_call() const = 0;
  // For the send buffer or, in place, the receive buffer.
  virtual Contents input() const = 0;
  virtual Contents result() const = 0;
  virtual std::string name() const = 0;

  void fill();
  void expect(const Contents& received) const;

  std::optional<Buffer> send_;
  std::optional<Buffer> recv_;
};

class Reduction final : public CheckedCall {
 public:
  explicit Reduction(std::int64_t count, const Setup& setup = {}, MPI_Datatype type = MPI_INT,
                     Op op = Op::sum);

  int attempt() override;

 private:
  void note_call() const override;
  Contents input() const override { return result_over(std::array{world_rank()}); }
  Contents result() const override { return result_over(peers_); }
  std::string name() const override;
  Contents result_over(std::span<const int> ranks) const;

  std::int64_t count_;
  Op op_;
};

// How many elements one world rank sends to another. In place it must be symmetric.
using Counts = std::function<std::int64_t(int from, int to)>;

inline Counts even(std::int64_t count) {
  return [count](int, int) { return count; };
}

// Scattered blocks lie in no order, with gaps between them.
enum class Blocks { packed, scattered };

class Exchange final : public CheckedCall {
 public:
  explicit Exchange(const Counts& counts, const Setup& setup = {}, MPI_Datatype type = MPI_INT,
                    Blocks blocks = Blocks::packed);

  int attempt() override;

 private:
  struct Side {
    std::vector<MPI_Count> counts;
    std::vector<MPI_Aint> places;
    std::int64_t bytes = 0;
    std::vector<int> narrow_counts;
    std::vector<int> narrow_places;
  };

  void note_call() const override;
  Contents input() const override { return contents(setup_.in_place ? to_ : from_, true); }
  Contents result() const override { return contents(to_, false); }
  std::string name() const override { return text("an exchange of ", element_.name); }
  Side lay_out(const std::function<std::int64_t(int peer)>& count, Blocks blocks, int salt) const;
  Contents contents(const Side& side, bool outgoing) const;

  std::int64_t largest_count_ = 0;
  Side from_;
  Side to_;
};

// Reductions for each of the sizes that auto tells apart, and an exchange.
void try_each_call(Setup setup = {});

// Large enough for every route's way with large messages.
constexpr std::int64_t kLargeInts = 4 * kMiB / sizeof(int) + 3;
constexpr std::int64_t kMediumInts = 40'003;

}  // namespace mpitest
