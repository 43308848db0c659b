#include "random/generator.h"

#include <algorithm>
#include <random>

#include "tally.h"

namespace mpitest {
namespace {

using enum Kind;

constexpr std::pair<const char*, const char*> kReductions[] = {
    {"MPI_INT", "sum"},          {"MPI_INT", "max"},
    {"MPI_INT", "bxor"},         {"MPI_UNSIGNED", "min"},
    {"MPI_FLOAT", "sum"},        {"MPI_FLOAT", "max"},
    {"MPI_DOUBLE", "sum"},       {"MPI_DOUBLE", "prod"},
    {"MPI_LONG", "sum"},         {"MPI_SHORT", "sum"},
    {"MPI_INT8_T", "min"},       {"MPI_BYTE", "bor"},
    {"MPI_C_BOOL", "lor"},       {"MPI_C_DOUBLE_COMPLEX", "sum"},
    {"MPI_SHORT_INT", "maxloc"}, {"MPI_DOUBLE_INT", "maxloc"},
    {"MPI_INT", "composition"}};
constexpr std::array kExchangedTypes{"MPI_INT", "MPI_INT", "MPI_BYTE", "MPI_SHORT", "MPI_DOUBLE"};

class Generator {
 public:
  Generator(std::uint64_t seed, int ranks) : random_(seed), ranks_(ranks) {}

  Steps program() {
    const int threads = one_in(5) ? 2 + below(kThreads - 1) : 1;
    for (int left = 4 + below(20); left > 0; --left) {
      Step step = any_step(below(threads));
      if (one_in(8)) step.delays = by_rank([this] { return one_in(2) ? below(600) : 0; });
      steps_.push_back(std::move(step));
    }
    steps_.push_back({.call = kEnd, .seed = below(1000), .ways = ways()});
    return steps_;
  }

 private:
  // The standard fixes the engine's numbers, but not those of its distributions.
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int cases) { return below(cases) == 0; }
  auto one_of(const auto& choices) { return choices[below(std::size(choices))]; }

  template <class Draw>
  auto by_rank(Draw draw) -> ByRank<decltype(draw())> {
    ByRank<decltype(draw())> values(ranks_);
    std::ranges::generate(values, draw);
    return values;
  }
  ByRank<int> numbers_below(int limit) {
    return by_rank([&] { return below(limit); });
  }
  ByRank<std::string> ways() {
    return by_rank([this] { return std::string(one_of(kWays)); });
  }

  Step any_step(int thread) {
    Step step{.thread = thread, .comm = below(kSlots), .seed = below(1000)};
    const int luck = below(100);
    if (luck < 40) return collective(step);
    if (luck < 58) return steps_.empty() ? collective(step) : repetition(thread);
    if (luck < 69) return message(step);
    if (luck < 82) return constructor(step);
    if (luck < 85) {
      has_neighbours_[thread][step.comm] = false;
      return {.call = kFree, .thread = thread, .comm = step.comm};
    }
    return {.call = luck < 95 ? kComplete : kRestart,
            .thread = thread,
            .seed = step.seed,
            .ways = ways()};
  }

  std::int64_t size() {
    const int luck = below(1000);
    if (luck < 30) return 0;
    if (luck < 880) return 1 + below(1 << below(12));
    if (luck < 910) return below(64 * kKiB);
    std::int64_t threshold = luck < 965 ? 16 * kKiB : 256 * kKiB;
    if (luck >= 995) threshold = one_of(std::array{1, 1, 2, 4}) * kMiB;
    // Some go by a rank's share, and a reduce-scatter has a block for each rank.
    if (one_in(2)) threshold /= ranks_;
    return threshold + std::int64_t{16} * (below(3) - 1);
  }

  // Mostly all on GPUs, or few calls would take a GPU route.
  void place_buffers(Step& step) {
    constexpr int kGpuKinds = 5;
    const int luck = below(20);
    const auto memories = [&]() -> ByRank<std::string> {
      if (luck < 10) return {};
      if (luck == 10) return {"host"};
      return by_rank([&] {
        return std::string(luck < 16 || one_in(2) ? kMemoryNames[below(kGpuKinds)]
                                                  : one_of(kMemoryNames));
      });
    };
    step.send = memories();
    step.recv = one_in(2) ? step.send : memories();
    step.shifts = one_in(4) ? numbers_below(8) : ByRank<int>();
    step.gpus = one_in(40) ? numbers_below(2) : ByRank<int>();
  }

  void describe_data(Step& step, bool reduced) {
    step.bytes = size();
    if (reduced) {
      std::tie(step.type, step.op) = one_of(kReductions);
    } else if (step.bytes < 64 * kKiB && one_in(6)) {
      step.layouts = numbers_below(kLayouts);
    } else {
      step.type = one_of(kExchangedTypes);
    }
    step.peer = below(ranks_);
    place_buffers(step);
  }

  Step collective(Step step) {
    const auto between = [this](Kind first, Kind last) {
      const int start = static_cast<int>(first);
      return static_cast<Kind>(start + below(static_cast<int>(last) - start + 1));
    };
    Kind kind = one_in(4) ? between(allreduce, alltoallv) : between(allreduce, alltoallw);
    if (has_neighbours_[step.thread][step.comm] && !one_in(4)) {
      kind = between(neighbor_allgather, neighbor_alltoallw);
    }
    const Mode mode = one_in(5) ? Mode::persistent : static_cast<Mode>(below(2));
    step.call = name_of(call_of(kind, mode));
    step.wide = one_in(4);
    step.in_place = one_in(4);
    if (mode == Mode::nonblocking && one_in(2)) step.late = numbers_below(2);
    describe_data(step, reduces(kind));
    return step;
  }

  // An earlier call on other buffers and data, and now and then with one argument changed.
  Step repetition(int thread) {
    const auto moves_data = [](const Step& step) { return step.bytes != Step().bytes; };
    Step step = one_of(steps_);
    if (!moves_data(step)) step = steps_.back();
    if (!moves_data(step)) return collective({.thread = thread});
    step.seed += 8 * (1 + below(100));  // its remainder decides the counts
    if (one_in(2)) place_buffers(step);
    const int luck = below(12);
    if (luck == 0) step.peer = below(ranks_);
    if (luck == 1) step.in_place = !step.in_place;
    if (luck == 2) ++step.seed;
    if (luck == 3 && step.type == "MPI_INT") step.op = "min";
    if (luck == 4 && step.type == "MPI_INT") step.type = "MPI_UNSIGNED";
    return step;
  }

  Step message(Step step) {
    step.call = one_of(kMessageCalls);
    describe_data(step, false);
    if (one_in(3)) {
      step.ignores =
          by_rank([this] { return std::string(one_of(std::array{"", "source", "tag"})); });
    }
    return step;
  }

  Step constructor(Step step) {
    step.call = one_in(4) ? "MPI_Comm_split" : one_of(kConstructors);
    step.into = 1 + below(kSlots - 1);
    if (step.call == "MPI_Comm_split") {
      step.colors = by_rank([this] { return one_in(8) ? -1 : below(3) / 2; });
    }
    has_neighbours_[step.thread][step.into] =
        step.call.ends_with("dup")
            ? has_neighbours_[step.thread][step.comm]
            : step.call == "MPI_Cart_create" || step.call == "MPI_Dist_graph_create";
    return step;
  }

  std::mt19937_64 random_;
  int ranks_;
  Steps steps_;
  bool has_neighbours_[kThreads][kSlots] = {};
};

}  // namespace

Steps generate_program(std::uint64_t seed, int ranks) { return Generator(seed, ranks).program(); }

}  // namespace mpitest
