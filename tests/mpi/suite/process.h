// Runs a command under a time limit, in a folder of its own.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace mpitest {

using Words = std::vector<std::string>;

// A file of the build folder, which may have been moved since.
std::string built(const std::string& path);

class Process {
 public:
  // `variables` are NAME=value. Returns when the command has ended.
  Process(const Words& variables, const Words& command, int seconds);
  Process(const Process&) = delete;
  ~Process();

  // Of the working directory. Empty if there is none.
  std::string file(const std::string& name) const;
  bool has_file(const std::string& name) const;
  bool timed_out() const;
  // The command and all its output, for a failure's message.
  const char* story() const { return story_.c_str(); }

  int status = -1;
  std::string out;
  std::string err;

 private:
  std::filesystem::path folder_;
  std::string story_;
};

Words lines_of(const std::string& text);
// How many lines hold all the parts.
int lines_with(const std::string& text, const Words& parts);

}  // namespace mpitest
