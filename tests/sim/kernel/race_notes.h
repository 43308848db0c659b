// Shows each CUDA thread to ThreadSanitizer as a thread of its own, ordered with the others of its
// block only by barriers. Does nothing unless SIM_RACE_CHECK is defined.
#pragma once

#ifdef SIM_RACE_CHECK
#include <sanitizer/tsan_interface.h>
#endif

namespace sim::race_notes {

#ifdef SIM_RACE_CHECK
inline void* current() { return __tsan_get_current_fiber(); }
inline void* create() { return __tsan_create_fiber(0); }
inline void destroy(void* identity) { __tsan_destroy_fiber(identity); }
inline void become(void* identity) {
  __tsan_switch_to_fiber(identity, __tsan_switch_to_fiber_no_sync);
}
inline void release(void* key) { __tsan_release(key); }
inline void acquire(void* key) { __tsan_acquire(key); }
#else
inline void* current() { return nullptr; }
inline void* create() { return nullptr; }
inline void destroy(void* /*identity*/) {}
inline void become(void* /*identity*/) {}
inline void release(void* /*key*/) {}
inline void acquire(void* /*key*/) {}
#endif

}  // namespace sim::race_notes
