#pragma once

#include <cstdint>

namespace pmpiaccel::plan {

// How the GPUs of a group on one node are joined.
enum class Fabric : std::uint8_t {
  nvlink,   // every pair
  pcie,     // every pair, under one socket
  uneven,   // every pair somehow: NVLink for only some, or across sockets
  partial,  // some pair can't reach each other
};

}  // namespace pmpiaccel::plan
