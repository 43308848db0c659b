// pmpiaccel: reads the command line, and runs one subcommand.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <map>

#include "base/launcher.h"
#include "tools/command/manual.h"
#include "tools/command/subcommand.h"

namespace pmpiaccel::command {
namespace {

struct Subcommand {
  const char* name;
  const char* summary;
  const char* example;
  Action (*declare)(CLI::App&);
};

const std::initializer_list<Subcommand> kSubcommands = {
#define SUBCOMMAND(name, summary, example) {#name, summary, example, declare_##name},
#include "tools/command/subcommands.def"
#undef SUBCOMMAND
};

std::span<char*> program;

// CLI11 would take some of a program's arguments for lists, or for its own. Returns how many words
// it may read.
int set_program_aside(const CLI::App& app, int argc, char** argv) {
  const auto chosen = app.get_subcommands([&](const CLI::App* subcommand) {
    return argc > 1 && subcommand->get_prefix_command() && subcommand->check_name(argv[1]);
  });
  if (chosen.empty()) return argc;
  int end = 2;
  const auto is_separator = [&] { return end < argc && argv[end] == std::string_view("--"); };
  while (end < argc && argv[end][0] == '-' && !is_separator()) {
    if (std::string_view(argv[end]).ends_with('='))
      throw CLI::ValidationError(fmt::format("{:?} needs a value", std::string_view(argv[end])));
    const CLI::Option* option = chosen[0]->get_option_no_throw(argv[end]);
    end = std::min(argc, end + 1 + (option != nullptr ? option->get_items_expected_min() : 0));
  }
  program = {argv + end + (is_separator() ? 1 : 0), argv + argc};
  return end;
}

// Names a program where CLI11 would name nothing.
class HelpFormatter : public CLI::Formatter {
  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (!app->get_prefix_command()) return Formatter::make_usage(app, std::move(name));
    return fmt::format("Usage: {} {}\n", name, synopsis_of(*app));
  }
};

int run(int argc, char** argv) {
  CLI::App app{"The tools of pmpiaccel, which speeds up MPI collectives on GPU buffers.",
               "pmpiaccel"};
  app.set_version_flag("--version", "pmpiaccel " PACKAGE_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<HelpFormatter>());

  std::map<const CLI::App*, Action> actions;
  std::string examples;
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App* own = app.add_subcommand(subcommand.name, subcommand.summary);
    own->footer(fmt::format("Example:\n  {}", subcommand.example));
    actions[own] = subcommand.declare(*own);
    examples += fmt::format("  {}\n", subcommand.example);
  }
  std::string statuses;
  for (const auto& [status, meaning] : kExitStatuses)
    statuses += fmt::format("\n  {:<3}  {}", status, meaning);
  app.footer(fmt::format("Examples:\n{}\nEach subcommand has its own --help.\n\nExit status:{}",
                         examples, statuses));
  app.add_flag_callback(
      "--manual", [&] { throw CLI::CallForVersion(manual_page(app), kSucceeded); },
      "Print the manual page, for man -l -");

  // Under a launcher all ranks have the same command line, and one answer to it is enough.
  try {
    app.parse(set_program_aside(app, argc, argv), argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError::Subcommand(1);
    const CLI::App* chosen = app.get_subcommands().front();
    if (chosen->remaining_size() > 0) throw CLI::ExtrasError(chosen->remaining());
    return actions.at(chosen)();
  } catch (const CLI::Success& request) {
    return launcher::is_first_rank() ? app.exit(request) : kSucceeded;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const std::string name = chosen.empty() ? "" : chosen.front()->get_name() + ' ';
    if (launcher::is_first_rank())
      complain(fmt::format("{} (see pmpiaccel {}--help)", error.what(), name));
    // Open MPI's launcher would end the first rank before it has spoken.
    if (!launcher::is_first_rank()) launcher::let_first_rank_speak();
    return kBadUsage;
  }
}

}  // namespace

std::span<char*> program_words() { return program; }

void complain(std::string_view message) {
  std::fprintf(stderr, "pmpiaccel: %.*s\n", static_cast<int>(message.size()), message.data());
}

void complain_once(std::string_view message) {
  launcher::say_once_on_node(message, [&] { complain(message); });
}

}  // namespace pmpiaccel::command

int main(int argc, char** argv) {
  using namespace pmpiaccel::command;
  try {
    const int status = run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    complain("can't write to standard output");
  } catch (const std::exception& error) {
    complain_once(error.what());
  }
  return kFailed;
}
