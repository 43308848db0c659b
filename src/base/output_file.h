// Files that the user names for output. Both functions throw Error, "can't write PATH: cause".
#pragma once

#include <string>
#include <string_view>

namespace pmpiaccel {

// Finds out whether replace_file would work, and leaves the path as it is.
void check_writable(const std::string& path);

// A reader sees all of the old text or all of the new. Symbolic links and permissions stay. What
// can't be replaced is written in place: a device, a pipe, a descriptor such as /dev/stdout, or a
// file whose folder takes no other.
void replace_file(const std::string& path, std::string_view text);

}  // namespace pmpiaccel
