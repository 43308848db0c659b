#include "runner.h"

#include <algorithm>
#include <utility>

#include "cluster.h"

namespace pmpiaccel::model {
namespace {

using namespace plan;

template <class Step, class... Kinds>
concept OneOf = (std::same_as<Step, Kinds> || ...);

// A rank's host, or one of its queues.
struct Actor {
  enum Urgency { kAtOnce, kAwaited, kWhenever, kUrgencies };

  int rank = 0;
  std::deque<const Step*> steps;
  std::array<bool, kUrgencies> listed{};
  bool in_step = false;   // it has begun one that waits for others
  bool released = false;  // from a meeting
  // Of a queue.
  int marks_passed = 0;
  bool awaited = false;
};

struct Rank {
  Actor host;
  std::array<Actor, kQueues> queues;
  bool has_turn = true;

  Actor& queue(Queue which) { return queues[index_of(which)]; }
  bool done() const {
    return host.steps.empty() &&
           std::ranges::all_of(queues, [](const Actor& one) { return one.steps.empty(); });
  }
};

using Meeting = std::vector<Actor*>;

class Runner {
 public:
  Runner(const Job& job, Facilities facilities, std::span<const Schedule> schedules, unsigned seed)
      : job_(job),
        cluster_(job, facilities, schedules),
        ranks_(schedules.size()),
        barriers_(job.spread.nodes()),
        random_(seed),
        late_(seed % 2 == 0) {
    const bool lent = (facilities & set_of(Facility::shared_buffers)) != 0;
    for (int number = 0; number < std::ssize(ranks_); ++number) {
      Rank& rank = ranks_[number];
      rank.host.rank = number;
      for (Actor& queue : rank.queues) queue.rank = number;
      for (const Step& step : schedules[number].steps) rank.host.steps.push_back(&step);
      leaders_ += job.leads(number);
      // Those that have lent their buffers start when they have them back.
      if (!lent || std::ranges::any_of(schedules[number].steps, is<ReturnBuffers>)) wake(rank.host);
    }
  }

  void run() {
    cluster_.note_expected_results();
    while (Actor* actor = next_actor()) {
      act(*actor);
      if (ranks_[actor->rank].done()) cluster_.release(actor->rank);
    }
    require(std::ranges::all_of(ranks_, &Rank::done), "deadlock");
    require(std::ranges::none_of(ranks_, &Rank::has_turn), "the turn was never ended");
    cluster_.check_results();
  }

 private:
  template <class Kind>
  static bool is(const Step& step) {
    return std::holds_alternative<Kind>(step);
  }
  Actor& host_of(const Actor& actor) { return ranks_[actor.rank].host; }
  bool is_host(const Actor& actor) { return &actor == &host_of(actor); }
  void require_turn(const Actor& actor) {
    require(ranks_[actor.rank].has_turn, "a step after the turn needs it");
  }

  void wake(Actor& actor) {
    const auto lazily = actor.awaited ? Actor::kAwaited : Actor::kWhenever;
    const auto urgency = !late_ || is_host(actor) ? Actor::kAtOnce : lazily;
    if (!std::exchange(actor.listed[urgency], true)) ready_[urgency].push_back(&actor);
  }

  Actor* next_actor() {
    for (std::size_t urgency = 0; urgency < ready_.size(); ++urgency) {
      std::vector<Actor*>& ready = ready_[urgency];
      if (ready.empty()) continue;
      Actor* actor = std::exchange(ready[random_() % ready.size()], ready.back());
      ready.pop_back();
      actor->listed[urgency] = false;
      return actor;
    }
    return nullptr;
  }

  // Until it has to wait, or gives way.
  void act(Actor& actor) {
    const bool on_host = is_host(actor);
    while (!actor.steps.empty()) {
      const Step& step = *actor.steps.front();
      const auto attempt = [&](const auto& particular) {
        return on_host ? take(actor, particular) : work(actor, particular);
      };
      if (!std::visit(attempt, step)) return;
      actor.steps.pop_front();
      if (!on_host && actor.steps.empty()) wake(host_of(actor));
      if (late_ ? !on_host && is<Mark>(step) : random_() % 4 == 0) return wake(actor);
    }
  }

  // The last to arrive takes the step for all.
  bool meet(Actor& actor, Meeting& meeting, std::size_t expected) {
    if (!std::exchange(actor.in_step, true)) meeting.push_back(&actor);
    if (meeting.size() == expected) {
      std::vector<Cluster::Part> parts;
      for (Actor* other : std::exchange(meeting, {})) {
        parts.push_back({other->rank, other->steps.front()});
        require(parts.back().step->index() == parts[0].step->index(), "collectives don't match");
        other->released = true;
        wake(*other);
      }
      cluster_.apply_together(parts);
    }
    actor.in_step = !actor.released;
    return std::exchange(actor.released, false);
  }

  // The host's steps. Each returns whether it is over.

  bool enqueue(Actor& host, Queue which) {
    if (which == Queue::device) require_turn(host);
    Actor& queue = ranks_[host.rank].queue(which);
    queue.steps.push_back(host.steps.front());
    wake(queue);
    return true;
  }

  bool await(Actor& queue, bool is_over) {
    queue.awaited = !is_over;
    if (!is_over) wake(queue);
    return is_over;
  }

  bool take(Actor& host, const OneOf<SharedReduce, SharedScatter, SharedExchange, SharedTranspose,
                                     DeviceAllreduce, DeviceExchange, NcclRooted> auto& /*step*/) {
    return enqueue(host, Queue::device);
  }
  bool take(Actor& host, const Mark& step) { return enqueue(host, step.queue); }

  bool take(Actor& host, const Copy& step) {
    const bool queued =
        cluster_.on_device(host.rank, step.to) || cluster_.on_device(host.rank, step.from);
    return queued ? enqueue(host, step.queue) : work(host, step);
  }

  bool take(Actor& host, const Accumulate& step) {
    return cluster_.on_device(host.rank, step.to) ? enqueue(host, Queue::device) : work(host, step);
  }

  bool take(Actor& host, const OneOf<CombineWindows, SwapWindows, FoldPieces> auto& step) {
    return work(host, step);
  }

  bool take(Actor& host, const Await& step) {
    Actor& queue = ranks_[host.rank].queue(step.queue);
    if (!await(queue, queue.marks_passed > 0)) return false;
    --queue.marks_passed;
    return true;
  }

  bool take(Actor& host, const Barrier& /*step*/) {
    require_turn(host);
    return meet(host, barriers_[job_.spread.node_of(host.rank)], job_.neighbours(host.rank).size());
  }

  bool take(Actor& host, const OneOf<MpiAllreduce, MpiAllgather, MpiCall> auto& /*step*/) {
    return meet(host, in_mpi_, ranks_.size());
  }

  bool take(Actor& host, const ReturnBuffers& /*step*/) {
    Actor& queue = ranks_[host.rank].queue(Queue::device);
    if (!await(queue, queue.steps.empty())) return false;
    for (Rank& rank : ranks_) wake(rank.host);
    return true;
  }

  // The next call may overwrite the window at once, and the scratch in the device queue's order.
  bool take(Actor& host, const EndTurn& /*step*/) {
    require(cluster_.posted(kMpi, host.rank) == 0, "a message outlasts the turn");
    enqueue(host, Queue::device);
    ranks_[host.rank].has_turn = false;
    cluster_.scramble(host.rank, Role::window);
    return true;
  }

  bool take(Actor& host, const OneOf<Send, Receive> auto& step) {
    const auto [peer, region] = step;
    require_turn(host);
    require(region.bytes <= job_.common.segment_bytes, "a message is longer than the segment");
    if (cluster_.post(kMpi, host.rank, peer, region, is<Receive>(*host.steps.front()))) {
      wake(ranks_[peer].host);
    }
    return true;
  }

  bool take(Actor& host, const AwaitMessages& step) {
    return cluster_.retire(kMpi, host.rank, step.count);
  }

  // The work that steps stand for.

  bool work(Actor& actor, const auto& step) {
    if constexpr (requires { cluster_.apply(actor.rank, step); }) {
      cluster_.apply(actor.rank, step);
    } else {
      require(false, "not a step for a queue");
    }
    return true;
  }

  bool work(Actor& queue, const Mark& /*step*/) {
    ++queue.marks_passed;
    queue.awaited = false;
    wake(host_of(queue));
    return true;
  }

  bool work(Actor& queue, const EndTurn& /*step*/) {
    cluster_.scramble(queue.rank, Role::scratch);
    cluster_.scramble(queue.rank, Role::spare);
    return true;
  }

  bool work(Actor& queue, const DeviceAllreduce& step) {
    if (step.route != Route::hierarchical) return meet(queue, on_gpus_, ranks_.size());
    require(job_.leads(queue.rank), "not a leader");
    return meet(queue, on_gpus_, leaders_);
  }

  bool work(Actor& queue, const NcclRooted& /*step*/) {
    return meet(queue, on_gpus_, ranks_.size());
  }

  // Our kernel sends each part before it overwrites it; NCCL reads when it likes.
  bool work(Actor& queue, const DeviceExchange& step) {
    const bool direct = step.route == Route::direct;
    const auto post = [&](int peer, Region region, bool incoming) {
      require(region.bytes <= step.largest, "a message is larger than the largest");
      require(direct ? job_.spread.node_of(peer) == job_.spread.node_of(queue.rank)
                     : peer != queue.rank,
              "that route doesn't reach the peer");
      if (direct && region.bytes == 0) return;
      if (cluster_.post(kDevice, queue.rank, peer, region, incoming, direct && !incoming)) {
        wake(ranks_[peer].queue(Queue::device));
      }
    };
    if (!queue.in_step) {
      for (const auto& [peer, region] : step.sends) post(peer, region, false);
      for (const auto& [peer, region] : step.receives) post(peer, region, true);
    }
    queue.in_step = !cluster_.retire(kDevice, queue.rank, cluster_.posted(kDevice, queue.rank));
    return !queue.in_step;
  }

  const Job& job_;
  Cluster cluster_;
  std::vector<Rank> ranks_;
  std::size_t leaders_ = 0;
  std::vector<Meeting> barriers_;  // by node
  Meeting in_mpi_;
  Meeting on_gpus_;
  std::array<std::vector<Actor*>, Actor::kUrgencies> ready_;
  std::minstd_rand random_;
  bool late_;
};

// A rank without device memory hands the MPI its own buffers. Neither kind keeps a turn.
Schedule staged_or_passed_on(const Call& call) {
  const bool stages = call.send.memory == Memory::device || call.recv.memory == Memory::device;
  Schedule schedule = stages ? whole_call(call) : Schedule{.steps = {MpiCall{}}};
  schedule.steps.insert(schedule.steps.begin(), EndTurn{});
  return schedule;
}

}  // namespace

std::vector<Schedule> plan_all(const Job& job, const Algorithm& algorithm, const Tally& tally) {
  std::vector<Schedule> schedules;
  for (int rank = 0; rank < job.common.ranks; ++rank) {
    if (algorithm.is_the_mpis()) {
      schedules.push_back(staged_or_passed_on(job.natural_call_of(rank)));
      continue;
    }
    Call call = job.call_of(rank);
    if (algorithm.route == Route::hierarchical) {
      for (const int peer : job.neighbours(rank)) {
        call.gpu_leaders.push_back(job.members[peer].leader);
      }
    }
    schedules.push_back(algorithm.build(call, tally));
  }
  return schedules;
}

void run(const Job& job, Facilities facilities, std::span<const Schedule> schedules,
         unsigned seed) {
  Runner(job, facilities, schedules, seed).run();
}

}  // namespace pmpiaccel::model
