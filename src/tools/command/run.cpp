// pmpiaccel run: becomes the program, with the library preloaded and the settings in place.
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cstring>

#include "base/error.h"
#include "base/launcher.h"
#include "base/settings.h"
#include "base/text.h"
#include "tools/command/installed.h"
#include "tools/command/subcommand.h"
#include "topology/hardware.h"

namespace pmpiaccel::command {
namespace {

constexpr const char* kFooter =
    R"(Each setting goes before its PMPIACCEL_ variable. A switch may have a value, as in --enable=0.
The program and its arguments are passed on as they are.

Examples:
  mpiexec -n 8 pmpiaccel run ./program input.txt
  srun pmpiaccel run --nearest-gpu --timeout 5m --report run.json python3 train.py)";

void add_setting(CLI::App& app, const Setting& setting) {
  const std::string_view bare = setting.name.substr(setting.name.find('_') + 1);
  const std::string name = "--" + boost::replace_all_copy(folded(bare), "_", "-");
  CLI::callback_t apply = [name, &setting](const CLI::results_t& values) {
    const std::string& value = values.back();
    const std::string entry = fmt::format("{}={}", setting.name, value);
    const std::array<const char*, 2> environment{entry.c_str(), nullptr};
    if (const std::string error = read_settings(environment.data()).error; !error.empty())
      throw CLI::ValidationError(name + error.substr(setting.name.size()));
    setenv(std::string(setting.name).c_str(), value.c_str(), 1);
    return true;
  };
  CLI::Option* option = app.add_option(name, std::move(apply), std::string(setting.help));
  option->take_last()->option_text(setting.value_name.empty() ? " "
                                                              : std::string(setting.value_name));
  if (setting.value_name.empty()) option->expected(0);
}

// Adds to a list with colons, before or after what it has.
void add_to_list(const char* variable, const std::string& entry, bool in_front = false) {
  const char* given = std::getenv(variable);
  const std::string list = given != nullptr ? given : "";
  const char* colon = list.empty() ? "" : ":";
  setenv(variable, (in_front ? entry + colon + list : list + colon + entry).c_str(), 1);
}

// After the others, since a sanitizer must come first.
void preload(const std::filesystem::path& library) {
  const std::string path = library;
  if (path.find_first_of(":;$") != std::string::npos)
    throw Error(
        fmt::format("the loader can't take {:?}: move it to a path without : ; or $", path));
  if (path.find(' ') == std::string::npos) return add_to_list("LD_PRELOAD", path);
  // A space would end the name there.
  add_to_list("LD_LIBRARY_PATH", library.parent_path(), true);
  add_to_list("LD_PRELOAD", library.filename());
}

void show_only_nearest_gpu() {
  const std::optional<int> local_rank = launcher::rank() ? launcher::local_rank() : 0;
  if (!local_rank)
    throw Error("--nearest-gpu: this launcher doesn't give the rank within the node");
  const FoundDriver driver = find_driver();
  if (driver.gpus.empty()) {
    throw Error(fmt::format("--nearest-gpu: no usable driver: {}. {}", driver.finding.detail,
                            driver.finding.cure));
  }
  std::vector<plan::BusId> buses(driver.gpus.size());
  std::ranges::transform(driver.gpus, buses.begin(), &FoundGpu::bus);
  const std::vector<int> near =
      topology::Hardware::of_this_machine().nearest(buses, topology::own_cpus());
  const int ordinal = near[plan::pick_among_near(*local_rank, static_cast<int>(near.size()),
                                                 static_cast<int>(buses.size()))];
  // Ordinals count along the list that the variable already has.
  std::vector<std::string> listed;
  if (const char* list = std::getenv("CUDA_VISIBLE_DEVICES"))
    boost::split(listed, std::string(list), [](char letter) { return letter == ','; });
  const std::string chosen = listed.empty() ? std::to_string(ordinal) : trimmed(listed.at(ordinal));
  setenv("CUDA_VISIBLE_DEVICES", chosen.c_str(), 1);
}

int run(bool nearest_gpu) {
  const std::span<char*> words = program_words();
  if (words.empty()) throw CLI::RequiredError("A program");
  if (nearest_gpu) show_only_nearest_gpu();
  preload(find_library());
  execvp(words[0], words.data());
  const int error = errno;
  const std::string_view name = words[0];
  const bool is_here = name.find('/') == std::string_view::npos && access(words[0], X_OK) == 0;
  complain_once(
      fmt::format("can't run {:?}: {}{}", name, std::strerror(error),
                  error == ENOENT && is_here ? "; one in this folder needs ./ before it" : ""));
  return error == ENOENT ? kNotFound : kCannotRun;
}

}  // namespace

Action declare_run(CLI::App& subcommand) {
  const auto nearest_gpu = std::make_shared<bool>();
  subcommand.prefix_command()->footer(kFooter);
  subcommand.add_flag(
      "--nearest-gpu", *nearest_gpu,
      "Shows each rank one GPU, near the cores that it is bound to, as its device 0.");
  for (const Setting& setting : setting_table()) add_setting(subcommand, setting);
  return [nearest_gpu] { return run(*nearest_gpu); };
}

}  // namespace pmpiaccel::command
