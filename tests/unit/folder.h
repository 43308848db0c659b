#pragma once

#include <criterion/criterion.h>

#include <cstdlib>
#include <filesystem>
#include <string>

// A temporary one, which goes with all that it holds.
struct Folder {
  Folder() { cr_assert(mkdtemp(path.data()) != nullptr); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "unit-suite-XXXXXX";
};
