#include <cstdio>

#include "race/harness.h"

// ThreadSanitizer calls this. A race then ends the run at once, with status 66.
extern "C" const char* __tsan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "halt_on_error=1";
}

int main() {
  const std::size_t wrong = race::run_ring();
  std::printf("%zu wrong results\n", wrong);
  return wrong == 0 ? 0 : 1;
}
