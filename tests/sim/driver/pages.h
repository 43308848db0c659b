// The address space and the files behind simulated memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "descriptor.h"

namespace sim {

using Address = std::uint64_t;

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::size_t page_bytes();

// Device addresses stay PROT_NONE. Their bytes are this much further on.
std::size_t alias_offset();

// A range of the simulator's address space between two guard pages. The lowest free one is taken,
// so addresses come back as soon as they can.
class Reservation {
 public:
  Reservation(std::size_t size, std::size_t alignment);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  const std::size_t bytes;
  const Address start;
};

// Readable and writable pages inside a reservation or its alias. No descriptor means anonymous.
class Mapping {
 public:
  Mapping(Address at, std::size_t size, int descriptor = -1);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  unsigned char* const start;
  const std::size_t bytes;
};

// A share of a GPU's memory. Refuses to exceed the GPU's size.
class Charge {
 public:
  Charge(int gpu, std::size_t bytes);
  ~Charge();
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  static std::size_t total(int gpu);

 private:
  int gpu_;
  std::size_t bytes_;
};

// Device memory: one memfd, named so that it stands out in /proc/PID/maps.
struct Physical {
  Physical(int own_gpu, std::size_t size);

  const int gpu;
  const std::size_t bytes;
  Charge charge;
  Descriptor file;
};

// Fills new memory with a pattern. Of a huge range, only both ends are filled.
void poison(unsigned char* start, std::size_t bytes);
bool is_poison(const unsigned char* start, const unsigned char* end);

}  // namespace sim
