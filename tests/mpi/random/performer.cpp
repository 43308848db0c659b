// Runs the programs in a file. All ranks take the steps in one order, and wait only for what an
// earlier or the same step has started, so no program can deadlock.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <fstream>
#include <thread>
#include <utility>

#include "random/activities.h"
#include "ranks/completion.h"

namespace mpitest {
namespace {

using Program = std::span<const Step>;

struct Slot {
  std::shared_ptr<Comm> owner;  // null while it is empty
  Place place;
};

Slot slot_of(Comm comm) {
  Slot slot{std::make_shared<Comm>(std::move(comm))};
  slot.place.comm = *slot.owner;
  if (slot.place.comm != MPI_COMM_NULL) slot.place.members = sources_in(slot.place.comm);
  return slot;
}

Slot copy_of(const Place& parent, bool blocking) {
  const auto make_and_wait = [](MPI_Comm original, MPI_Comm* copy) {
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_Comm_idup(original, copy, &request));
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
  };
  Slot slot{std::make_shared<Comm>(blocking ? MPI_Comm_dup : +make_and_wait, parent.comm), parent};
  slot.place.comm = *slot.owner;
  return slot;
}

// The ranks in a line, or else in a ring that goes one way.
Slot with_neighbours(const Place& parent, bool in_a_line) {
  const int self = rank_in(parent.comm);
  const int size = size_of(parent.comm);
  const int before = (self + size - 1) % size;
  const int after = (self + 1) % size;
  const int periodic = 0;
  Slot slot =
      slot_of(in_a_line ? Comm(MPI_Cart_create, parent.comm, 1, &size, &periodic, 0)
                        : Comm(MPI_Dist_graph_create, parent.comm, 1, &self, std::array{1}.data(),
                               &after, MPI_UNWEIGHTED, MPI_INFO_NULL, 0));
  Place& place = slot.place;
  place.has_neighbours = true;
  place.sources = {parent.members[before]};
  place.targets = {parent.members[after]};
  if (in_a_line) {
    place.sources = place.targets = {self > 0 ? parent.members[before] : kNobody,
                                     after > 0 ? parent.members[after] : kNobody};
  }
  return slot;
}

Slot two_groups_of(const Place& parent) {
  const int half = size_of(parent.comm) / 2;
  const bool first = rank_in(parent.comm) < half;
  const Comm group(MPI_Comm_split, parent.comm, int{first}, 0);
  const Comm bridge(MPI_Comm_dup, parent.comm);  // on which no wildcard is pending
  Slot slot = slot_of(
      Comm(MPI_Intercomm_create, MPI_Comm{group}, 0, MPI_Comm{bridge}, first ? half : 0, 0));
  slot.place.members = parent.members;
  return slot;
}

// It is a copy if the parent can't give what is asked for.
Slot construct(const Step& step, const Place& parent) {
  if (parent.comm == MPI_COMM_NULL) return {std::make_shared<Comm>([](MPI_Comm*) { return 0; })};
  const std::string& call = step.call;
  const bool between_groups = call == "MPI_Intercomm_create";
  if (call.ends_with("dup") || is_inter(parent.comm) ||
      (between_groups && parent.members.size() == 1)) {
    return copy_of(parent, call != "MPI_Comm_idup");
  }
  if (between_groups) return two_groups_of(parent);
  if (call.ends_with("_create")) return with_neighbours(parent, call == "MPI_Cart_create");
  const int key = step.seed % 2 == 0 ? 0 : static_cast<int>(scramble(step.seed, world_rank()) % 16);
  if (call == "MPI_Comm_split_type") {
    return slot_of(
        Comm(MPI_Comm_split_type, parent.comm, MPI_COMM_TYPE_SHARED, key, MPI_INFO_NULL));
  }
  const int color = own(step.colors);
  return slot_of(Comm(MPI_Comm_split, parent.comm, color < 0 ? MPI_UNDEFINED : color, key));
}

// In an order of this rank's own.
Activities shuffled(Activities all, int seed) {
  for (std::size_t left = all.size(); left > 1; --left) {
    std::swap(all[left - 1], all[scramble(seed, world_rank(), left) % left]);
  }
  return all;
}

// One thread's part of a program.
class Performer {
 public:
  explicit Performer(int thread) {
    slots_[0] = thread > 0 ? slot_of(world_copy())
                           : Slot{nullptr, {MPI_COMM_WORLD, sources_in(MPI_COMM_WORLD)}};
  }

  void take(const Step& step, int number) {
    const auto is_in = [&](const auto& names) { return std::ranges::count(names, step.call) > 0; };
    const Slot& slot = slots_.at(step.comm);
    const Place& place = slot.owner ? slot.place : slots_[0].place;
    if (step.call.starts_with("MPI_") && step.call != kFree && !is_in(kConstructors) &&
        !is_in(kMessageCalls)) {
      return take_collective(step, place);
    }
    start_held();
    delay(step);
    if (is_in(kConstructors)) {
      CHECK(step.into > 0);
      slots_.at(step.into) = construct(step, place);
    } else if (step.call == kFree) {
      if (step.comm > 0) slots_[step.comm] = {};
    } else if (is_in(kMessageCalls)) {
      if (place.comm != MPI_COMM_NULL) keep_messages(pass_messages(step, place, number));
    } else if (step.call == kRestart) {
      restart(step);
    } else {
      CHECK(step.call == kComplete, step.call);
      finish(step, [&, i = 0](const Activity&) mutable {
        return scramble(step.seed, world_rank(), ++i) % 3 != 0;
      });
    }
  }

  void end(const Step& step) {
    start_held();
    finish(step, [](const Activity&) { return true; });
  }

 private:
  static void delay(const Step& step) {
    if (own(step.delays) > 0) nap(std::chrono::microseconds(own(step.delays)));
  }

  void take_collective(const Step& step, const Place& place) {
    if (place.comm == MPI_COMM_NULL) return;
    const std::shared_ptr<Activity> call = plan_collective(step, place);
    if (!call) return;
    const bool nonblocking = step.call.starts_with("MPI_I");
    const auto on_the_same = [&](const Held& held) { return held.comm == place.comm; };
    if (!nonblocking || std::ranges::any_of(held_, on_the_same)) start_held();
    delay(step);
    if (nonblocking && own(step.late) != 0) return held_.push_front({place.comm, call});
    call->start();
    if (call->request == MPI_REQUEST_NULL) return call->expect_result({});
    pending_.push_back(call);
    if (call->persistent) persistent_.push_back(call);
  }

  void start_held() {
    for (const Held& held : std::exchange(held_, {})) {
      held.call->start();
      pending_.push_back(held.call);
    }
  }

  void keep_messages(const Activities& ends) {
    for (const auto& end : ends) {
      (end->request != MPI_REQUEST_NULL ? pending_ : maybe_in_use_).push_back(end);
      if (end->persistent) persistent_.push_back(end);
    }
  }

  void restart(const Step& step) {
    finish(step, [](const Activity& activity) { return activity.persistent; });
    for (const auto& activity : shuffled(persistent_, step.seed)) {
      activity->refill();
      activity->start();
      pending_.push_back(activity);
    }
  }

  template <class Chosen>
  void finish(const Step& step, Chosen is_chosen) {
    Activities chosen;
    std::vector<MPI_Request> requests;
    std::vector<bool> persistent;
    for (const auto& activity : shuffled(std::exchange(pending_, {}), step.seed)) {
      if (!is_chosen(*activity)) {
        pending_.push_back(activity);
        continue;
      }
      chosen.push_back(activity);
      requests.push_back(activity->request);
      persistent.push_back(activity->persistent);
    }
    auto way = static_cast<Way>(index_in(kWays, own(step.ways, {"wait"})));
    if (std::ranges::any_of(chosen, &Activity::needs_plain_ways)) way = std::min(way, Way::waitall);
    const Completed completed = complete({way, step.seed % 4 == 1}, requests, persistent);
    CHECK_EQUAL(completed.failed_calls, 0);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      chosen[i]->request = requests[i];
      chosen[i]->expect_result(completed.statuses[i]);
    }
  }

  struct Held {
    MPI_Comm comm;
    std::shared_ptr<Activity> call;
  };

  std::array<Slot, kSlots> slots_;
  std::deque<Held> held_;  // nonblocking calls that this rank starts late
  Activities pending_;
  Activities persistent_;
  Activities maybe_in_use_;  // by a send whose request was freed
};

// Without `threaded`, one thread plays all parts.
void perform(Program program, const Step& end, bool threaded) {
  int parts = 1;
  for (const Step& step : program) parts = std::max(parts, step.thread + 1);
  std::deque<Performer> performers;
  for (int part = 0; part < parts; ++part) performers.emplace_back(part);
  const auto play = [&](int first, int last) {
    for (int number = 0; const Step& step : program) {
      if (step.thread >= first && step.thread <= last) performers[step.thread].take(step, number);
      ++number;
    }
    for (int part = first; part <= last; ++part) performers[part].end(end);
  };
  {
    std::vector<std::jthread> threads;
    for (int part = 1; threaded && part < parts; ++part) {
      threads.emplace_back([&play, part] {
        use_own_gpu();
        play(part, part);
      });
    }
    play(0, threaded ? 0 : parts - 1);
  }
  OK(MPI_Barrier(MPI_COMM_WORLD));
}

void give_up(int /*signal*/) {
  constexpr std::string_view kMessage = "a random program hangs\n";
  _exit(write(STDERR_FILENO, kMessage.data(), kMessage.size()) > 0 ? EXIT_FAILURE : 2);
}

void perform_file(bool threaded) {
  std::ifstream file(argument());
  Steps steps = read_steps(file);
  CHECK(!steps.empty(), argument());
  if (steps.back().call != kEnd) steps.push_back({kEnd});
  const char* patience = std::getenv("TEST_PATIENCE");
  std::signal(SIGALRM, give_up);
  for (auto first = steps.cbegin(); first != steps.cend();) {
    const auto end = std::ranges::find(first, steps.cend(), kEnd, &Step::call);
    if (world_rank() == 0) std::ofstream(kProgressFile) << end + 1 - steps.cbegin();
    OK(MPI_Barrier(MPI_COMM_WORLD));
    alarm(patience != nullptr ? std::stoi(patience) : 60);
    perform({first, end}, *end, threaded);
    first = end + 1;
  }
  alarm(0);
}

}  // namespace

// "=FILE" has the steps.
SCENARIO(programs) { perform_file(false); }
THREADED_SCENARIO(threaded_programs) { perform_file(true); }

}  // namespace mpitest
