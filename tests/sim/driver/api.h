// The frame of the driver's entry points, and the table behind its handles.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "shim/shim.h"

namespace sim {

struct Refusal {
  CUresult result;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Refusal{otherwise};
}

template <class T>
T& output(T* pointer) {
  if (!pointer) throw Refusal{CUDA_ERROR_INVALID_VALUE};
  return *pointer;
}

// Success once cuInit has succeeded, except in a forked child or in a stream's host function.
CUresult driver_status();

// For the calls that work before cuInit. `body` returns a CUresult or nothing.
template <class Body>
CUresult early_api(const char* symbol, Body body) {
  return counted(symbol, CUDA_ERROR_OUT_OF_MEMORY, [&] {
    try {
      if constexpr (std::is_void_v<decltype(body())>) {
        body();
        return CUDA_SUCCESS;
      } else {
        return body();
      }
    } catch (const Refusal& refusal) {
      return refusal.result;
    }
  });
}

template <class Body>
CUresult api(const char* symbol, Body body) {
  return early_api(symbol, [&] {
    CUresult result = driver_status();
    if (result != CUDA_SUCCESS) return result;
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else {
      result = body();
    }
    return result;
  });
}

// For handles, context ids and buffer ids. Never repeats.
[[gnu::visibility("default")]] std::uint64_t next_id();

// A handle is a number that is never reused, and that crashes if it is used as a pointer.
template <class Handle>
Handle new_handle() {
  return reinterpret_cast<Handle>(0x51'0000'0000'0000U + next_id() * 16);
}

template <class Handle, class T>
class Handles {
 public:
  Handle add(std::shared_ptr<T> object, Handle handle = new_handle<Handle>()) {
    const std::lock_guard lock(mutex_);
    objects_[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<T> find(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  // The real driver may crash on a stale handle, so its use is reported as well as refused.
  std::shared_ptr<T> at(Handle handle) {
    std::shared_ptr<T> object = find(handle);
    if (!object && handle) {
      warn("a %s was used after its end, or never existed", T::kName);
      tally(&SimState::invalid_handles, 1);
    }
    require(object != nullptr, CUDA_ERROR_INVALID_HANDLE);
    return object;
  }

  std::shared_ptr<T> take(Handle handle) {
    std::shared_ptr<T> object = at(handle);
    const std::lock_guard lock(mutex_);
    objects_.erase(handle);
    return object;
  }

  template <class Predicate>
  void erase_if(Predicate doomed) {
    const std::lock_guard lock(mutex_);
    std::erase_if(objects_, [&](const auto& entry) { return doomed(*entry.second); });
  }

  std::vector<std::shared_ptr<T>> all() {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<T>> objects;
    objects.reserve(objects_.size());
    for (const auto& entry : objects_) objects.push_back(entry.second);
    return objects;
  }

 private:
  std::mutex mutex_;
  std::map<Handle, std::shared_ptr<T>> objects_;
};

}  // namespace sim
