#pragma once

#include <stdexcept>

namespace pmpiaccel {

// A failure whose message is written for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace pmpiaccel
