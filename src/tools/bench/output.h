// Prints figures on rank 0, each as soon as it is known, so that a run cut short keeps the rest.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/bench/gpu.h"
#include "tools/bench/job.h"
#include "tools/bench/measure.h"
#include "tools/bench/options.h"

namespace bench {

class Output {
 public:
  // Prints the heading.
  Output(const Job& job, const Options& options, GpusInUse gpus);

  // A second set of samples is that of the PMPI_ calls.
  void add(const Shape& shape, const std::vector<Samples>& samples) const;
  void add_overlap(const Shape& shape, const Overlap& overlap) const;
  void add_first_call(const Shape& shape, const FirstCall& first) const;
  void add_pointer_query(const Samples& samples) const;

 private:
  void print(const std::string& line) const;
  void print_part(const Shape& shape, std::string_view part, const Samples& samples) const;
  void print_csv(std::string_view call, std::size_t bytes, std::string_view implementation,
                 const Samples& samples) const;

  const Job& job_;
  const Options& options_;
  GpusInUse gpus_;
};

}  // namespace bench
