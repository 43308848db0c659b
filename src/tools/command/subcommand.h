// What a subcommand of `pmpiaccel` provides, and what it can count on.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <utility>

namespace CLI {
class App;
}

namespace pmpiaccel::command {

constexpr int kSucceeded = 0;
constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kHasProblems = 3;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

constexpr std::pair<int, const char*> kExitStatuses[] = {
    {kSucceeded, "success"},
    {kFailed, "a failure"},
    {kBadUsage, "a mistake on the command line"},
    {kHasProblems, "check: every result was right, but something needs attention"},
    {kCannotRun, "run: the program can't be run"},
    {kNotFound, "run: there is no such program. Otherwise the status is the program's"},
};

// Runs once the command line has been parsed, and returns the exit status. An exception becomes one
// line on stderr, with kBadUsage for a CLI::ParseError and kFailed for any other.
using Action = std::function<int()>;

// Each adds its options to `subcommand`. The action owns the variables that they are read into.
#define SUBCOMMAND(name, summary, example) Action declare_##name(CLI::App& subcommand);
#include "tools/command/subcommands.def"
#undef SUBCOMMAND

// For a subcommand that is a `prefix_command`: the words after its options, exactly as given. A
// null pointer follows them.
std::span<char*> program_words();

// Prints "pmpiaccel: MESSAGE" on stderr.
void complain(std::string_view message);
// The same before the process ends, where other ranks may have it too.
void complain_once(std::string_view message);

}  // namespace pmpiaccel::command
