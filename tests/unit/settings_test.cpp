#include "base/settings.h"

#include "property.h"

namespace pmpiaccel {
namespace {

SettingsReading read(std::vector<const char*> environment) {
  environment.push_back(nullptr);
  return read_settings(environment.data());
}

bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

}  // namespace

Test(settings, defaults) {
  const SettingsReading reading = read({"PATH=/bin", "no equals sign"});
  cr_assert(reading.error.empty() && reading.warnings.empty());
  const Settings& settings = reading.settings;
  cr_assert(settings.enable && !settings.strict && settings.report.empty());
  cr_assert(settings.order == Order::default_stream && settings.log == LogLevel::warn);
  for (const auto& route : settings.forced_routes) cr_assert(!route.has_value());
}

Test(settings, case_and_spaces_make_no_difference) {
  const SettingsReading reading =
      read({"PMPIACCEL_ROUTE= AllReduce = Ring , ALLTOALLV=nccl,\r", "PMPIACCEL_STRICT=\tYes ",
            "PMPIACCEL_ORDER=Device", "PMPIACCEL_LOG= DEBUG", "PMPIACCEL_REPORT= StdErr ",
            "PMPIACCEL_ENABLE=OFF"});
  cr_assert(reading.error.empty(), "%s", reading.error.c_str());
  const Settings& settings = reading.settings;
  cr_assert(settings.forced_routes[index_of(Collective::allreduce)] == Route::ring);
  cr_assert(settings.forced_routes[index_of(Collective::alltoallv)] == Route::nccl);
  cr_assert(settings.strict && !settings.enable && settings.report == kReportToStderr);
  cr_assert(settings.order == Order::device && settings.log == LogLevel::debug);
}

Test(settings, a_path_keeps_its_case) {
  cr_assert(read({"PMPIACCEL_REPORT= My Run/{R}.json "}).settings.report == "My Run/{R}.json");
}

Test(settings, sizes_are_read_as_people_write_them) {
  for (const char* entry : {"PMPIACCEL_MAP_BUDGET=1572864", "PMPIACCEL_MAP_BUDGET=1536k",
                            "PMPIACCEL_MAP_BUDGET=1.5M", "PMPIACCEL_MAP_BUDGET= 1536 KiB ",
                            "PMPIACCEL_MAP_BUDGET=1.5MB", "PMPIACCEL_MAP_BUDGET=1572864 B"}) {
    cr_assert(read({entry}).settings.map_budget_bytes == 3 << 19, "%s", entry);
  }
  for (const char* entry :
       {"PMPIACCEL_MAP_BUDGET=-1", "PMPIACCEL_MAP_BUDGET=1,5M", "PMPIACCEL_MAP_BUDGET=4x",
        "PMPIACCEL_MAP_BUDGET=inf", "PMPIACCEL_MAP_BUDGET=99999999999T",
        "PMPIACCEL_MAP_BUDGET=4 gxib", "PMPIACCEL_SCRATCH=1M", "PMPIACCEL_SCRATCH=2G"}) {
    cr_assert(!read({entry}).error.empty(), "%s", entry);
  }
}

Test(settings, times_are_read_as_people_write_them) {
  const auto timeout = [](const std::string& value) {
    return read({("PMPIACCEL_TIMEOUT=" + value).c_str()});
  };
  for (const char* value : {"90", "90s", " 90 S ", "1.5m", "1.5 min", "90 seconds", "90 secs",
                            "90000ms", "1.5 Minutes", "090"}) {
    cr_assert(timeout(value).settings.timeout == std::chrono::seconds(90), "%s", value);
  }
  for (const char* value : {"", "0", "0s", "OFF", "none"}) {
    cr_assert(timeout(value).error.empty() && !timeout(value).settings.timeout, "%s", value);
  }
  for (const char* value :
       {"-1", "1:30", "1,5m", "5x", "s", "nan", "inf", "1001h", "1m30s", "on"}) {
    cr_assert(contains(timeout(value).error, "90s"), "%s", value);
  }
}

Test(settings, an_empty_value_is_unset) {
  const SettingsReading reading = read({"PMPIACCEL_ENABLE=", "PMPIACCEL_ROUTE=  ", "PMPIACCEL_X="});
  cr_assert(reading.error.empty() && reading.warnings.empty() && reading.settings.enable);
}

Test(settings, an_unknown_value_names_the_variable_the_value_and_the_choices) {
  const std::string error = read({"PMPIACCEL_ORDER=fast{}"}).error;
  cr_assert(contains(error, "PMPIACCEL_ORDER") && contains(error, "\"fast{}\"") &&
                contains(error, "default-stream, device, none"),
            "%s", error.c_str());
}

Test(settings, ambiguous_route_lists_are_refused) {
  for (const char* entry :
       {"PMPIACCEL_ROUTE=ring,nccl", "PMPIACCEL_ROUTE=allreduce=ring,allreduce=nccl",
        "PMPIACCEL_ROUTE=allreduce=", "PMPIACCEL_ROUTE=scan=ring",
        "PMPIACCEL_ROUTE=allreduce=ring,nccl"}) {
    cr_assert(contains(read({entry}).error, "allreduce=ring,alltoallv=nccl"), "%s", entry);
  }
}

Test(settings, an_unknown_name_gets_the_nearest) {
  const auto nearest_is = [](const char* entry, std::string_view name) {
    const SettingsReading reading = read({entry});
    return reading.error.empty() && reading.warnings.size() == 1 &&
           reading.warnings[0].ends_with(name);
  };
  cr_assert(nearest_is("PMPIACCEL_ROUTES=ring", "PMPIACCEL_ROUTE"));
  cr_assert(nearest_is("PMPIACCEL_ENABLED=0", "PMPIACCEL_ENABLE"));
  cr_assert(nearest_is("pmpiaccel_strict=1", "PMPIACCEL_STRICT"));
}

Test(settings, the_fingerprint_follows_meaning_and_not_spelling) {
  const auto of = [](const char* entry) { return job_wide_fingerprint(read({entry}).settings); };
  std::string each = "PMPIACCEL_ROUTE=";
  for (const std::string_view name : kCollectiveNames) each += std::string(name) + "=nccl,";
  cr_assert(of("PMPIACCEL_ROUTE=NCCL") == of(each.c_str()));
  cr_assert(of("PMPIACCEL_ROUTE=NCCL") != of("PMPIACCEL_ROUTE=alltoallv=nccl,allreduce=nccl"));
  cr_assert(of("PMPIACCEL_LOG=debug") == of("PMPIACCEL_ROUTE=auto"));
  for (const char* entry :
       {"PMPIACCEL_ROUTE=pmpi", "PMPIACCEL_STRICT=1", "PMPIACCEL_REPRODUCIBLE=1",
        "PMPIACCEL_SCRATCH=4M", "PMPIACCEL_VERIFY=1", "PMPIACCEL_ENABLE=0", "PMPIACCEL_REPORT=r"}) {
    cr_assert(of(entry) != of("PMPIACCEL_ROUTE=auto"), "%s", entry);
  }
}

}  // namespace pmpiaccel
