// The manual page, from the same tables as --help.
#pragma once

#include <string>

namespace CLI {
class App;
}

namespace pmpiaccel::command {

// What follows a subcommand's name.
std::string synopsis_of(const CLI::App& subcommand);

// In roff.
std::string manual_page(const CLI::App& app);

}  // namespace pmpiaccel::command
