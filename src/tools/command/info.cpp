// pmpiaccel info: versions, GPUs and settings.
#include <fmt/format.h>
#include <hwloc.h>
#include <mpi.h>
#include <nccl.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "gpu/driver.h"
#include "runtime/only_mpi.h"
#include "tools/command/installed.h"
#include "tools/command/subcommand.h"
#include "topology/bus_id.h"

namespace pmpiaccel::command {
namespace {

using Json = nlohmann::ordered_json;

std::string mpi_of_build() {
#ifdef OPEN_MPI
  return fmt::format("Open MPI {}.{}.{}", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                     OMPI_RELEASE_VERSION);
#else
  return "MPICH " MPICH_VERSION;
#endif
}

Json versions(const FoundDriver& driver) {
  const auto row = [](const char* name, const std::string& built, const Json& found,
                      const Finding& finding = {}) {
    const bool usable = finding.state == State::ok;
    return Json{{"name", name},
                {"built_against", built},
                {"found", found},
                {"problem", usable ? Json() : Json(finding.detail)},
                {"cure", usable ? Json() : Json(finding.cure)}};
  };
  const auto hwloc_api = [](unsigned code) {
    return fmt::format("API {}.{}", code >> 16, code >> 8 & 0xff);
  };
  const runtime::LoadedMpi mpi = runtime::own_mpi();
  const Finding nccl = find_nccl();
  return {
      row("MPI", mpi_of_build(), fmt::format("{} ({})", mpi.version, mpi.file)),
      row("CUDA", cuda_version_text(CUDA_VERSION),
          driver.version > 0 ? Json(cuda_version_text(driver.version)) : Json(), driver.finding),
      row("NCCL", nccl_version_text(NCCL_VERSION_CODE),
          nccl.state == State::ok ? Json(nccl.detail) : Json(), nccl),
      row("hwloc", hwloc_api(HWLOC_API_VERSION), hwloc_api(hwloc_get_api_version()))};
}

Json facts(const SettingsReading& reading) {
  const FoundDriver driver = find_driver();
  Json gpus = Json::array();
  for (const FoundGpu& gpu : driver.gpus) {
    gpus.push_back({{"ordinal", gpus.size()},
                    {"model", gpu.model},
                    {"bus_id", topology::bus_id_text(gpu.bus)},
                    {"architecture", gpu.architecture},
                    {"memory_bytes", gpu.memory_bytes}});
  }
  Json settings = Json::array();
  for (const Setting& setting : setting_table()) {
    const auto given = reading.given.find(setting.name);
    settings.push_back(
        {{"name", setting.name},
         {"value", given != reading.given.end() ? given->second : setting.default_value},
         {"default", setting.default_value},
         {"same_on_all_ranks", setting.job_wide},
         {"help", setting.help}});
  }
  return {{"format", 1},
          {"version", PACKAGE_VERSION},
          {"library", find_library()},
          {"architectures", PMPIACCEL_GPU_ARCHITECTURES},
          {"versions", versions(driver)},
          {"gpus", gpus},
          {"settings", settings}};
}

void print_as_text(const Json& whole) {
  const auto text = [](const Json& value) {
    return value.is_string() ? value.get<std::string>() : "none";
  };
  fmt::print("pmpiaccel {}\nLibrary:        {}\nArchitectures:  {}\n\n{:<6} {:<16} found\n",
             text(whole["version"]), text(whole["library"]), text(whole["architectures"]), "",
             "built against");
  for (const Json& row : whole["versions"]) {
    fmt::print("{:<6} {:<16} {}\n", text(row["name"]), text(row["built_against"]),
               text(row["found"]));
    if (!row["problem"].is_null())
      fmt::print("{0:23} {1}\n{0:23} {2}\n", "", text(row["problem"]), text(row["cure"]));
  }
  fmt::print("\n{}", whole["gpus"].empty() ? "No GPU.\n" : "");
  for (const Json& gpu : whole["gpus"]) {
    fmt::print("GPU {}  {}  {}, architecture {}, {} MiB\n", gpu["ordinal"].dump(),
               text(gpu["bus_id"]), text(gpu["model"]), gpu["architecture"].dump(),
               gpu["memory_bytes"].get<std::size_t>() >> 20);
  }
  for (const Json& setting : whole["settings"]) {
    const std::string usual = text(setting["default"]);
    fmt::print("\n{}={:?} ({})\n  {}", text(setting["name"]), text(setting["value"]),
               setting["value"] == usual ? "the default" : fmt::format("default: {:?}", usual),
               text(setting["help"]));
  }
  fmt::print("\n");
}

void print_settings_as_markdown() {
  fmt::print("| Variable | Default | Meaning |\n|---|---|---|\n");
  for (const Setting& setting : setting_table()) {
    fmt::print("| {} | {} | {} |\n",
               setting.page.empty() ? fmt::format("`{}`", setting.name)
                                    : fmt::format("[`{}`]({})", setting.name, setting.page),
               setting.default_value.empty() ? "unset" : fmt::format("`{}`", setting.default_value),
               setting.help);
  }
}

}  // namespace

Action declare_info(CLI::App& subcommand) {
  CLI::Option* json = subcommand.add_flag("--json")->description("Print JSON")->option_text(" ");
  CLI::Option* markdown = subcommand.add_flag("--markdown")
                              ->description("Print the manual's table of settings")
                              ->excludes(json)
                              ->option_text(" ");
  return [json, markdown] {
    if (*markdown) {
      print_settings_as_markdown();
      return kSucceeded;
    }
    const SettingsReading reading = read_settings(environ);
    const Json whole = facts(reading);
    *json ? fmt::print("{}\n", whole.dump(2, ' ', false, Json::error_handler_t::replace))
          : print_as_text(whole);
    for (const std::string& warning : reading.warnings) complain(warning);
    if (reading.error.empty()) return kSucceeded;
    complain(reading.error);
    return kFailed;
  };
}

}  // namespace pmpiaccel::command
