#include "random/activities.h"

#include <algorithm>

namespace mpitest {
namespace {

const Element& element_named(const std::string& name) {
  const auto found = std::ranges::find(elements(), name, &Element::name);
  CHECK(found != elements().end(), name);
  return *found;
}

Arithmetic arithmetic_of(const Step& step) {
  if (step.type == "MPI_SHORT_INT") return short_maxloc();
  if (step.type == "MPI_DOUBLE_INT") return double_maxloc();
  if (step.op == "composition") return composition();
  const Element& element = element_named(step.type);
  const auto op = std::ranges::find(element.ops, step.op, [](Op one) { return name_of(one); });
  return predefined(element.type, op != element.ops.end() ? *op : element.ops[0]);
}

Call call_named(const std::string& name) {
  for (const Kind kind : kinds_from(Kind::allreduce, Kind::neighbor_alltoallw)) {
    for (const Mode mode : {Mode::blocking, Mode::nonblocking, Mode::persistent}) {
      if (name_of(call_of(kind, mode)) == name) return call_of(kind, mode);
    }
  }
  fail(__FILE__, __LINE__, "no step is called " + name);
}

// MPICH 4.0 gets these wrong on host buffers too: docs/semantics.md has them.
Step around_faults_of_the_mpi(Step step, Kind kind, bool between_groups) {
  const auto on_host = [](const std::string& memory) {
    return !on_gpu(static_cast<Memory>(index_in(kMemoryNames, memory)));
  };
  if (kind == Kind::alltoallw && !step.layouts.empty()) step.in_place = false;
  if (is_one_of(kind, Kind::reduce, Kind::reduce_scatter) &&
      std::ranges::any_of(step.recv, on_host)) {
    step.in_place = false;
  }
  if ((kind == Kind::allgatherv && !step.layouts.empty()) || (between_groups && reduces(kind))) {
    step.bytes = std::min<std::int64_t>(step.bytes, 128);
  }
  if (between_groups && is_one_of(kind, Kind::reduce_scatter, Kind::reduce_scatter_block) &&
      step.call.ends_with("_init")) {
    step.call = name_of(call_of(kind, Mode::nonblocking));
  }
  return step;
}

class Collective final : public Activity {
 public:
  explicit Collective(const Order& order) : call_(order) {
    persistent = mode_of(order.setup.form) == Mode::persistent;
    needs_plain_ways = persistent && !call_.moves_device_bytes();
  }

  void start() override { call_.start(request); }
  void refill() override { call_.refill(); }
  void expect_result(const MPI_Status& /*status*/) const override { call_.expect_result(); }

 private:
  AnyCollective call_;
};

}  // namespace

int index_in(std::span<const char* const> names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  CHECK(found != names.end(), name);
  return static_cast<int>(found - names.begin());
}

Activity::~Activity() {
  if (request != MPI_REQUEST_NULL) OK(MPI_Request_free(&request));
}

Placement placement_of(const Step& step, bool outgoing, const Pattern& pattern) {
  const std::string memory = own(outgoing ? step.send : step.recv, {"device"});
  const int alignment = std::min(pattern.extent & -pattern.extent, 8);
  return {static_cast<Memory>(index_in(kMemoryNames, memory)),
          (outgoing ? own(step.shifts) : own(step.shifts) / 2) * alignment,
          step.gpus.empty() ? -1 : own_gpu(own(step.gpus))};
}

Pattern pattern_of(const Step& step, bool outgoing) {
  if (step.layouts.empty()) return plain(element_named(step.type).type);
  const int layout = (own(step.layouts) + (outgoing ? 0 : step.seed)) % kLayouts;
  if (layout == 0) return {};
  if (layout == 1) return ints_at({0, 1}, 2);
  return layout == 2 ? ints_at({0, 2, 4, 6}, 7) : ints_at({3, 1}, 5);
}

int unit_of(const Step& step) {
  return step.layouts.empty() ? element_named(step.type).bytes : 4 * int{sizeof(int)};
}

std::shared_ptr<Activity> plan_collective(const Step& wanted, const Place& place) {
  const Kind kind = kind_of(call_named(wanted.call));
  const bool between_groups = is_inter(place.comm);
  if (among_neighbours(kind) && !place.has_neighbours) return nullptr;
  if (between_groups && is_one_of(kind, Kind::scan, Kind::exscan)) return nullptr;

  const Step step = around_faults_of_the_mpi(wanted, kind, between_groups);
  Order order{.kind = kind,
              .root = place.members[step.peer % place.members.size()],
              .sources = place.sources,
              .targets = place.targets};
  if (reduces(kind)) {
    order.arithmetic = arithmetic_of(step);
    order.send = order.recv = order.arithmetic.pattern;
    order.unit = order.send.size();
  } else {
    order.send = pattern_of(step, true);
    order.recv = pattern_of(step, false);
    order.unit = unit_of(step);
  }
  order.count = (step.bytes + order.unit - 1) / order.unit;
  const int mode = static_cast<int>(mode_of(call_named(step.call)));
  order.setup = {.form = static_cast<Form>(mode + (step.wide ? kModes : 0)),
                 .in_place = step.in_place && may_be_in_place(kind) && !between_groups,
                 .send = placement_of(step, true, order.send),
                 .recv = placement_of(step, false, order.recv),
                 .comm = place.comm,
                 .seed = step.seed};
  return std::make_shared<Collective>(order);
}

}  // namespace mpitest
