// pmpiaccel report: its command line, and the files that it writes.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"
#include "tools/command/report_content.h"
#include "tools/command/report_render.h"
#include "tools/command/report_text.h"
#include "tools/command/subcommand.h"

namespace pmpiaccel::command {
namespace {

namespace fs = std::filesystem;
using namespace report;

constexpr const char* kFooter =
    R"(A FILE is a job's JSON, from PMPIACCEL_REPORT=FILE, or the CSV of pmpiaccel-bench --csv, of at most
{}. Two jobs are compared, and two CSV files are shown together.

Examples:
  PMPIACCEL_REPORT=job.json mpiexec -n 4 pmpiaccel run ./solver
  pmpiaccel report job.json
  pmpiaccel report before.json after.json --html comparison.html
  pmpiaccel report figures.csv --markdown docs/figures)";

struct Options {
  std::string first;
  std::optional<std::string> second;
  std::optional<std::string> html;
  std::optional<std::string> markdown;
  bool json = false;

  std::vector<std::string> files() const {
    return second ? std::vector{first, *second} : std::vector{first};
  }
};

Document document_for(const std::vector<std::string>& paths) {
  std::vector<Job> jobs;
  std::vector<Figures> figures;
  for (const std::string& path : paths) {
    std::visit(Overloaded{[&](Job job) { jobs.push_back(std::move(job)); },
                          [&](Figures file) { figures.push_back(std::move(file)); }},
               read_input(path));
  }
  if (jobs.empty()) return describe(figures);
  if (!figures.empty()) {
    throw Error(
        fmt::format("{} is a job's report and {} a benchmark's CSV, which can't be compared",
                    jobs.front().file, figures.front().file));
  }
  return jobs.size() == 1 ? describe(jobs.front()) : compare(jobs.front(), jobs.back());
}

void write_output(const Options& options, const std::string& path, std::string_view text) {
  for (const std::string& input : options.files()) {
    if (std::error_code absent; fs::equivalent(path, input, absent))
      throw Error(fmt::format("{} is an input, and would be overwritten", path));
  }
  replace_file(path, text);
}

void write_markdown(const Options& options, const Document& document) {
  const fs::path folder = *options.markdown;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw Error(fmt::format("can't make the folder {}: {}", *options.markdown, error.message()));
  for (const auto& [name, text] : as_markdown(document, fs::path(options.first).stem()))
    write_output(options, folder / name, text);
}

int run_report(const Options& options) try {
  const Document document = document_for(options.files());
  if (options.html) write_output(options, *options.html, as_html(document));
  if (options.markdown) write_markdown(options, document);
  if (options.json)
    std::fputs(as_json(document).c_str(), stdout);
  else if (!options.html && !options.markdown)
    std::fputs(as_terminal_text(document).c_str(), stdout);
  return kSucceeded;
} catch (const Error& error) {
  // It names files, which may be called anything.
  throw Error(printable(error.what()));
}

}  // namespace

Action declare_report(CLI::App& subcommand) {
  const auto options = std::make_shared<Options>();
  subcommand.add_option("FILE", options->first, "A job's report, or a benchmark's CSV")
      ->required()
      ->option_text(" ");
  subcommand.add_option("SECOND", options->second, "Another file of the same kind")
      ->option_text(" ");
  subcommand.add_option("--html", options->html, "Write one page with plots, in place of the text")
      ->option_text("FILE");
  subcommand
      .add_option("--markdown", options->markdown,
                  "Write DIR/NAME.md and its plots as SVG, for a first FILE called NAME.*")
      ->option_text("DIR");
  subcommand.add_flag("--json", options->json, "Print the tables as JSON");
  subcommand.footer(fmt::format(kFooter, size_text(kMaxFileBytes)));
  return [options] { return run_report(*options); };
}

}  // namespace pmpiaccel::command
