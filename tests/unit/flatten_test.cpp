#include "runtime/flatten.h"

#include <array>
#include <numeric>

#include "../mpi/wide.h"
#include "property.h"

namespace pmpiaccel::runtime {
namespace {

using mpitest::WideCount;

std::vector<int> some(int count, int first, int last) {
  std::vector<int> numbers(count);
  for (int& number : numbers) number = between(first, last);
  return numbers;
}

template <class To>
std::vector<To> as(const std::vector<int>& numbers) {
  return {numbers.begin(), numbers.end()};
}

MPI_Datatype random_subarray(MPI_Datatype part, int count, int order) {
  const std::vector<int> starts = some(count, 0, 1);
  const std::vector<int> lengths = some(count, 1, 2);
  const std::vector<int> sizes = some(count, 3, 4);
  MPI_Datatype made{};
  if (coin()) {
    MPI_Type_create_subarray(count, sizes.data(), lengths.data(), starts.data(), order, part,
                             &made);
  } else {
    WIDE(MPI_Type_create_subarray)(count, as<WideCount>(sizes).data(),
                                   as<WideCount>(lengths).data(), as<WideCount>(starts).data(),
                                   order, part, &made);
  }
  return made;
}

MPI_Datatype random_darray(MPI_Datatype part, int count, int order) {
  const std::vector<int> sizes = some(count, 4, 7);
  std::vector<int> grid = some(count, 1, 2);
  std::vector<int> kinds;
  std::vector<int> lengths;
  for (int& processes : grid) {
    kinds.push_back(
        *rc::gen::element(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE));
    if (kinds.back() == MPI_DISTRIBUTE_NONE) processes = 1;
    lengths.push_back(kinds.back() == MPI_DISTRIBUTE_CYCLIC && coin() ? 2
                                                                      : MPI_DISTRIBUTE_DFLT_DARG);
  }
  const int ranks = std::reduce(grid.begin(), grid.end(), 1, std::multiplies());
  const int rank = between(0, ranks - 1);
  MPI_Datatype made{};
  if (coin()) {
    MPI_Type_create_darray(ranks, rank, count, sizes.data(), kinds.data(), lengths.data(),
                           grid.data(), order, part, &made);
  } else {
    WIDE(MPI_Type_create_darray)(ranks, rank, count, as<WideCount>(sizes).data(), kinds.data(),
                                 lengths.data(), grid.data(), order, part, &made);
  }
  return made;
}

MPI_Datatype random_type(int depth) {
  if (depth == 0)
    return std::array{MPI_CHAR, MPI_INT, MPI_SHORT_INT, MPI_DOUBLE_INT}.at(between(0, 3));
  MPI_Datatype part = random_type(depth - 1);
  const int count = between(1, 3);
  const std::vector<int> lengths = some(count, 1, 3);
  const std::vector<int> places = some(count, -9, 9);
  const std::vector<MPI_Aint> addresses = as<MPI_Aint>(some(count, -99, 99));
  const int order = coin() ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
  std::vector<MPI_Datatype> parts(count, part);
  parts[0] = random_type(0);
  MPI_Datatype made{};
  // clang-format off
  switch (between(0, 13)) {
    case 0: MPI_Type_dup(part, &made); break;
    case 1: MPI_Type_contiguous(count, part, &made); break;
    case 2: MPI_Type_vector(count, lengths[0], places[0], part, &made); break;
    case 3: WIDE(MPI_Type_vector)(count, lengths[0], places[0], part, &made); break;
    case 4: MPI_Type_create_hvector(count, lengths[0], addresses[0], part, &made); break;
    case 5: MPI_Type_indexed(count, lengths.data(), places.data(), part, &made); break;
    case 6: WIDE(MPI_Type_indexed)(count, as<WideCount>(lengths).data(), as<WideCount>(places).data(), part, &made); break;
    case 7: MPI_Type_create_hindexed(count, lengths.data(), addresses.data(), part, &made); break;
    case 8: MPI_Type_create_indexed_block(count, lengths[0], places.data(), part, &made); break;
    case 9: MPI_Type_create_hindexed_block(count, lengths[0], addresses.data(), part, &made); break;
    case 10: MPI_Type_create_struct(count, lengths.data(), addresses.data(), parts.data(), &made); break;
    case 11: MPI_Type_create_resized(part, places[0], between(1, 40), &made); break;
    case 12: return random_subarray(part, count, order);
    default: return random_darray(part, std::min(count, 2), order);
  }
  // clang-format on
  return made;
}

void start_mpi() { MPI_Init(nullptr, nullptr); }

}  // namespace

TestSuite(flatten, .init = start_mpi);

// Here the MPI is the definition: a staged call must move the bytes that the MPI would.
Test(flatten, names_the_bytes_that_the_mpi_packs) {
  check_property([] {
    MPI_Datatype type = random_type(between(1, 3));
    MPI_Type_commit(&type);
    const plan::Layout layout = flatten(type);
    int size = 0;
    MPI_Type_size(type, &size);
    RC_ASSERT(layout.size() == size);

    constexpr int kCount = 2;
    const std::int64_t origin = std::abs(layout.lower()) + std::abs(layout.extent());
    std::vector<unsigned char> memory(2 * origin + std::abs(layout.upper()));
    for (std::size_t i = 0; i < memory.size(); ++i) memory[i] = i * 2654435761U >> 13;
    std::vector<unsigned char> packed(static_cast<std::size_t>(kCount) * size);
    int position = 0;
    MPI_Pack(&memory[origin], kCount, type, packed.data(), kCount * size, &position, MPI_COMM_SELF);

    // MPICH 4.0 sometimes packs only part of a duplicate of a predefined type.
    RC_PRE(position == kCount * size);

    std::vector<unsigned char> described;
    for (int element = 0; element < kCount; ++element) {
      for (const plan::Run& run : layout.runs()) {
        for (std::int64_t i = 0; i < run.repeats; ++i) {
          const auto piece =
              memory.begin() + origin + element * layout.extent() + run.offset + i * run.stride;
          described.insert(described.end(), piece, piece + run.bytes);
        }
      }
    }
    RC_ASSERT(described == packed);
  });
}

Test(flatten, a_regular_type_stays_small) {
  MPI_Datatype column{};
  MPI_Type_vector(1 << 28, 1, 3, MPI_DOUBLE, &column);
  cr_assert(flatten(column).runs().size() == 1 && !flatten(column).dense());
  MPI_Datatype row{};
  MPI_Type_vector(1 << 28, 3, 3, MPI_DOUBLE, &row);
  cr_assert(flatten(row).dense());
}

Test(flatten, a_type_that_reorders_is_not_dense) {
  const int places[] = {1, 0};
  MPI_Datatype swapped{};
  MPI_Type_create_indexed_block(2, 1, places, MPI_INT, &swapped);
  cr_assert(!flatten(swapped).dense());
}

}  // namespace pmpiaccel::runtime
