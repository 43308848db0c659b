// Lies where no library may be taken from. If it is loaded all the same, it leaves a file there.
#include <cstdio>

namespace {

[[gnu::constructor]] void leave_a_trace() {
  if (std::FILE* file = std::fopen("decoy-was-loaded", "w")) std::fclose(file);
}

}  // namespace
