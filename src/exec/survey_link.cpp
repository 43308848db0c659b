#include "exec/survey_link.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "exec/survey.h"

namespace pmpiaccel::exec {

Task SurveyLink::establish(Lane& lane, const std::vector<Member>& members) {
  co_await survey(lane, members, machine_);
  fabric = plan::fabric_of(machine_);
  leaders_ = plan::leaders_of(machine_);
  if (lane.rank() == 0) {
    log(LogLevel::info, "fabric: {}; leaders: {}", name_of(fabric),
        fmt::join(gpu_leaders(lane), " "));
  }
}

std::vector<int> SurveyLink::gpu_leaders(const Lane& lane) const {
  const std::vector<int> ranks = lane_ranks(lane);
  std::vector<int> leaders(ranks.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const int gpu = machine_.ranks[rank].gpu;
    leaders[ranks[rank]] = gpu < 0 ? ranks[rank] : ranks[leaders_[gpu]];
  }
  return leaders;
}

std::vector<int> SurveyLink::ring(const Lane& lane) const {
  const std::vector<int> ranks = lane_ranks(lane);
  std::vector<int> order = plan::rank_ring(machine_);
  for (int& rank : order) rank = ranks[rank];
  return order;
}

}  // namespace pmpiaccel::exec
