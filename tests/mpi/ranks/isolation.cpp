// A job that shares its node with another.
#include <filesystem>
#include <fstream>

#include "ranks/calls.h"

namespace mpitest {
namespace {

namespace fs = std::filesystem;

// The device and inode of the one segment that the library has mapped.
std::string mapped_segment() {
  std::string found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:pmpiaccel") == std::string::npos) continue;
    std::istringstream fields(line);
    std::string skipped;
    std::string device;
    std::string inode;
    fields >> skipped >> skipped >> skipped >> device >> inode;
    CHECK(found.empty() || found == text(device, ' ', inode), line);
    found = text(device, ' ', inode);
  }
  CHECK(!found.empty());
  return found;
}

// `folder` is common to both jobs.
void meet_other_job(const fs::path& folder, int job, int step) {
  std::ofstream(folder / text(job, '-', step)) << "here";
  while (!fs::exists(folder / text(1 - job, '-', step))) nap(std::chrono::milliseconds(1));
}

}  // namespace

// Two jobs make the same calls at the same time, on other values. The argument is FOLDER/0 or /1.
SCENARIO(beside_another_job) {
  const fs::path own = argument();
  const int job = std::stoi(own.filename());
  int step = 0;
  for (const std::int64_t count : {std::int64_t{16}, kMediumInts, kLargeInts}) {
    Reduction reduction(count, {.seed = job + 1});
    Exchange exchange(even(count / 8), {.seed = job + 1});
    meet_other_job(own.parent_path(), job, step++);
    reduction.run();
    exchange.run();
  }
  std::ofstream(text("segment-", world_rank())) << mapped_segment();
  // Once all have joined, there is no descriptor left to open it by.
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    const std::string target = fs::read_symlink(entry, closed);
    CHECK(target.find("memfd:pmpiaccel") == std::string::npos, entry.path());
  }
  meet_other_job(own.parent_path(), job, step);
}

}  // namespace mpitest
