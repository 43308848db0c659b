// The end-to-end suite. TEST_GPUS=<n> runs it on real GPUs, and TEST_SOAK=1 runs long loops whole.
#include <criterion/criterion.h>
#include <criterion/options.h>
#include <unistd.h>

#include <string>
#include <vector>

namespace {

// The tests choose the library's settings themselves.
void forget_settings() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    if (variable.starts_with("PMPIACCEL_")) names.push_back(variable.substr(0, variable.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  criterion_test_set* tests = criterion_initialize();
  forget_settings();
  // One job is enough to fill a small machine's cores, or its GPU.
  criterion_options.jobs = 1;
  const bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
  criterion_finalize(tests);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
