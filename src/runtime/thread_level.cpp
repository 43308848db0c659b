#include "runtime/thread_level.h"

#include <unistd.h>

#include "base/launcher.h"
#include "base/settings.h"
#include "gpu/driver.h"

namespace pmpiaccel::runtime {

bool wants_thread_multiple() {
  const Settings settings = read_settings(environ).settings;
  if (!settings.enable) return false;
  if (settings.thread_multiple) return *settings.thread_multiple;
  if (!launcher::has_several_nodes()) return false;
  try {
    gpu::load_driver();
  } catch (const Error&) {
    return true;  // start-up tries again, when a failure can end the whole job
  }
  return gpu::driver.loaded;
}

}  // namespace pmpiaccel::runtime
