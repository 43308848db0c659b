#include "tools/command/manual.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "base/settings.h"
#include "base/text.h"
#include "tools/command/subcommand.h"

namespace pmpiaccel::command {
namespace {

// No line of it is a request.
std::string roff(std::string text) {
  boost::replace_all(text, "\\", "\\e");
  boost::replace_all(text, "-", "\\-");
  return "\\&" + boost::replace_all_copy(text, "\n", "\n\\&");
}

std::string item(std::string_view term, std::string_view meaning) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(trimmed(term)), roff(trimmed(meaning)));
}

std::string options_of(const CLI::App& app) {
  const CLI::Formatter help;
  std::string text;
  for (const CLI::Option* option : app.get_options()) {
    text += item(
        help.make_option_name(option, option->get_positional()) + help.make_option_opts(option),
        option->get_description());
  }
  return text;
}

}  // namespace

std::string synopsis_of(const CLI::App& subcommand) {
  if (subcommand.get_prefix_command())
    return subcommand.get_name() == "run" ? "[OPTIONS] PROGRAM [ARG...]" : "[OPTIONS] [PROGRAM]";
  const auto files = subcommand.get_options(&CLI::Option::get_positional);
  return files.empty() ? "[OPTIONS]" : "[OPTIONS] " + CLI::Formatter().make_option_usage(files[0]);
}

std::string manual_page(const CLI::App& app) {
  std::string synopses;
  std::string sections;
  for (const CLI::App* subcommand : app.get_subcommands({})) {
    const std::string name = subcommand->get_name();
    synopses += fmt::format("\\fBpmpiaccel {}\\fR {}\n", name, roff(synopsis_of(*subcommand)));
    sections +=
        fmt::format(".SS {}\n{}.\n{}.PP\n.EX\n{}\n.EE\n", name, roff(subcommand->get_description()),
                    options_of(*subcommand), roff(subcommand->get_footer()));
  }
  std::string settings;
  for (const Setting& setting : setting_table()) {
    const std::string_view usual = setting.default_value.empty() ? "unset" : setting.default_value;
    settings += item(setting.name, fmt::format("{} Default: {}.", setting.help, usual));
  }
  std::string statuses;
  for (const auto& [status, meaning] : kExitStatuses)
    statuses += item(std::to_string(status), meaning);
  return fmt::format(R"(.TH PMPIACCEL 1 "" "pmpiaccel {}"
.SH NAME
pmpiaccel \- run, check and tune MPI programs that pass GPU buffers
.SH SYNOPSIS
.nf
{}.fi
.SH DESCRIPTION
{}
{}.SH COMMANDS
{}.SH ENVIRONMENT
{}.SH EXIT STATUS
{}.SH SEE ALSO
.BR mpiexec (1),
.BR srun (1),
and the pages in share/doc/pmpiaccel.)",
                     PACKAGE_VERSION, synopses, roff(app.get_description()), options_of(app),
                     sections, settings, statuses);
}

}  // namespace pmpiaccel::command
