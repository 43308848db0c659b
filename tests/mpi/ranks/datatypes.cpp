// Derived datatypes. Each is made of ints, and comes with their places worked out by hand.
#include <algorithm>
#include <numeric>

#include "ranks/calls.h"
#include "ranks/messages.h"
#include "ranks/simulator.h"
#include "wide.h"

namespace mpitest {
namespace {

using Ints = std::vector<int>;
constexpr MPI_Aint kInt = sizeof(int);

class Type {
 public:
  // `make` is an MPI function whose last parameter receives the type.
  template <class Make, class... Arguments>
  explicit Type(Make make, Arguments... arguments) {
    OK(make(arguments..., &type_));
    OK(MPI_Type_commit(&type_));
  }
  Type(Type&& other) noexcept { std::swap(type_, other.type_); }
  ~Type() {
    if (type_ != MPI_DATATYPE_NULL) OK(MPI_Type_free(&type_));
  }
  MPI_Datatype get() const { return type_; }

 private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

struct Shape {
  const char* name;
  Type type;
  Ints places;  // in ints, in the order of the type map
  int extent;

  int size() const { return static_cast<int>(places.size()); }
  int place(int i) const { return i / size() * extent + places[i % size()]; }
  bool dense() const { return places == counting(size(), places[0]) && extent == size(); }
};

template <class T>
const T* list(const std::initializer_list<T>& values) {
  return values.begin();
}

void add_strided(std::vector<Shape>& all) {
  const Type pair(MPI_Type_contiguous, 2, MPI_INT);
  const Type gapped(MPI_Type_vector, 2, 1, 2, MPI_INT);
  all.push_back({"contiguous", Type(MPI_Type_contiguous, 3, MPI_INT), {0, 1, 2}, 3});
  all.push_back({"dup", Type(MPI_Type_dup, gapped.get()), {0, 2}, 3});
  all.push_back({"vector", Type(MPI_Type_vector, 4, 1, 2, MPI_INT), {0, 2, 4, 6}, 7});
  all.push_back({"vector without gaps", Type(MPI_Type_vector, 2, 2, 2, MPI_INT), {0, 1, 2, 3}, 4});
  all.push_back({"backward vector", Type(MPI_Type_vector, 2, 2, -3, MPI_INT), {0, 1, -3, -2}, 5});
  all.push_back(
      {"large vector", Type(WIDE(MPI_Type_vector), 2, 1, 3, pair.get()), {0, 1, 6, 7}, 8});
  all.push_back({"hvector of vectors",
                 Type(MPI_Type_create_hvector, 2, 1, 5 * kInt, gapped.get()),
                 {0, 2, 5, 7},
                 8});
  all.push_back({"padded", Type(MPI_Type_create_resized, pair.get(), -kInt, 5 * kInt), {0, 1}, 5});
  all.push_back(
      {"negative extent", Type(MPI_Type_create_resized, pair.get(), 0, -3 * kInt), {0, 1}, -3});
  all.push_back({"reversed", Type(MPI_Type_create_resized, MPI_INT, 0, -kInt), {0}, -1});
  const Type column(MPI_Type_vector, 2, 1, 40, MPI_INT);
  all.push_back({"interleaved", Type(MPI_Type_create_resized, column.get(), 0, kInt), {0, 40}, 1});
}

void add_indexed(std::vector<Shape>& all) {
  all.push_back({"indexed",
                 Type(MPI_Type_indexed, 3, list({2, 0, 1}), list({4, 9, 1}), MPI_INT),
                 {4, 5, 1},
                 5});
  all.push_back(
      {"swapped", Type(MPI_Type_indexed, 2, list({1, 1}), list({1, 0}), MPI_INT), {1, 0}, 2});
  all.push_back({"shifted", Type(MPI_Type_indexed, 1, list({2}), list({3}), MPI_INT), {3, 4}, 2});
  all.push_back({"hindexed",
                 Type(MPI_Type_create_hindexed, 2, list({1, 2}), list({-2 * kInt, kInt}), MPI_INT),
                 {-2, 1, 2},
                 5});
  all.push_back({"indexed blocks",
                 Type(MPI_Type_create_indexed_block, 2, 2, list({3, 0}), MPI_INT),
                 {3, 4, 0, 1},
                 5});
  all.push_back(
      {"hindexed blocks",
       Type(WIDE(MPI_Type_create_hindexed_block), 3, 1, list<WideAddress>({0, 8, 20}), MPI_INT),
       {0, 2, 5},
       6});
  const Type gapped(MPI_Type_vector, 2, 1, 2, MPI_INT);
  all.push_back({"struct",
                 Type(MPI_Type_create_struct, 2, list({2, 1}), list({5 * kInt, 0 * kInt}),
                      list({MPI_INT, gapped.get()})),
                 {5, 6, 0, 2},
                 7});
}

void add_arrays(std::vector<Shape>& all) {
  const auto subarray = [](int order) {
    return Type(MPI_Type_create_subarray, 2, list({3, 4}), list({2, 2}), list({1, 1}), order,
                MPI_INT);
  };
  all.push_back({"C subarray", subarray(MPI_ORDER_C), {5, 6, 9, 10}, 12});
  all.push_back({"Fortran subarray", subarray(MPI_ORDER_FORTRAN), {4, 5, 7, 8}, 12});
  all.push_back({"large subarray",
                 Type(WIDE(MPI_Type_create_subarray), 1, list<WideCount>({5}), list<WideCount>({2}),
                      list<WideCount>({2}), MPI_ORDER_C, MPI_INT),
                 {2, 3},
                 5});
  // Of a 3 by 5 array on a 2 by 2 grid, the second process has rows 0 and 1 of columns 1 and 3.
  const auto darray = [](auto make, const auto* sizes, int order) {
    return Type(make, 4, 1, 2, sizes, list({MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}),
                list({MPI_DISTRIBUTE_DFLT_DARG, 1}), list({2, 2}), order, MPI_INT);
  };
  all.push_back(
      {"C darray", darray(MPI_Type_create_darray, list({3, 5}), MPI_ORDER_C), {1, 3, 6, 8}, 15});
  all.push_back({"large Fortran darray",
                 darray(WIDE(MPI_Type_create_darray), list<WideCount>({3, 5}), MPI_ORDER_FORTRAN),
                 {3, 4, 9, 10},
                 15});
}

std::vector<Shape> all_shapes() {
  std::vector<Shape> all;
  add_strided(all);
  add_indexed(all);
  add_arrays(all);
  return all;
}

// Room on both sides of the origin, with -1 wherever nothing is put.
class Field {
 public:
  static constexpr int kReach = 400;

  static Ints image(const Shape& shape, const Ints& values) {
    Ints ints(2 * kReach, -1);
    for (int i = 0; i < std::ssize(values); ++i) ints.at(kReach + shape.place(i)) = values[i];
    return ints;
  }

  explicit Field(const Shape& shape, const Ints& values = {}, Memory memory = Memory::device)
      : shape_(shape), array_(2 * kReach, image(shape, values), {memory}) {}

  int* origin() const { return array_.data() + kReach; }
  void expect(const Ints& values) const { array_.expect(image(shape_, values), shape_.name); }

 private:
  const Shape& shape_;
  Array<int> array_;
};

Shape plain_ints() { return {"ints", Type(MPI_Type_dup, MPI_INT), {0}, 1}; }

// Each rank gets 12 ints, which is a whole number of elements of every shape.
constexpr int kBlock = 12;

Ints blocks(bool outgoing) {
  Ints values;
  for (int i = 0; i < kBlock * world_size(); ++i) {
    const int peer = i / kBlock;
    values.push_back((outgoing ? 10 * world_rank() + peer : 10 * peer + world_rank()) * 100 +
                     i % kBlock);
  }
  return values;
}

struct Division {
  explicit Division(const Shape& shape)
      : counts(world_size(), kBlock / shape.size()), places(counts) {
    std::exclusive_scan(counts.begin(), counts.end(), places.begin(), 0);
  }
  Ints counts;
  Ints places;
};

void exchange(const Shape& from, const Shape& to, Data data, Memory memory = Memory::device) {
  const Field send(from, blocks(true), memory);
  const Field recv(to, {}, memory);
  const Division out(from);
  const Division in(to);
  alltoallv(data, send.origin(), out.counts.data(), out.places.data(), from.type.get(),
            recv.origin(), in.counts.data(), in.places.data(), to.type.get());
  recv.expect(blocks(false));
  send.expect(blocks(true));
}

// Adds the ints of whichever shape is being reduced. An MPI gives its functions no state.
class Adder {
 public:
  explicit Adder(const Shape& shape) {
    current = &shape;
    OK(MPI_Op_create(add, 1, &op));
  }
  Adder(const Adder&) = delete;
  ~Adder() { OK(MPI_Op_free(&op)); }

  MPI_Op op = MPI_OP_NULL;

 private:
  // NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the type.
  static void add(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
    for (int i = 0; i < *count * current->size(); ++i) {
      static_cast<int*>(inout)[current->place(i)] += static_cast<int*>(in)[current->place(i)];
    }
  }

  static inline const Shape* current = nullptr;
};

Ints multiples_of(int factor) {
  Ints values(kBlock);
  for (int i = 0; i < kBlock; ++i) values[i] = (i + 1) * factor;
  return values;
}

MPI_Aint address_of(const void* pointer) {
  MPI_Aint address = 0;
  OK(MPI_Get_address(pointer, &address));
  return address;
}

}  // namespace

SCENARIO(exchanges_of_each_constructor) {
  const Shape ints = plain_ints();
  for (const Shape& shape : all_shapes()) {
    // The MPI itself must agree with the places that are written here.
    exchange(shape, ints, Data::host, Memory::host);
    const Data data = shape.dense() ? Data::plain : Data::irregular;
    exchange(shape, ints, data);
    exchange(ints, shape, data);
    exchange(shape, shape, data);
    const Shape& own = world_rank() == 1 ? shape : ints;
    exchange(own, own, data);
    exchange(shape, shape, world_rank() == 1 ? Data::host : Data::mixed,
             world_rank() == 1 ? Memory::host : Memory::device);

    const Field both(shape, blocks(true));
    const Division in(shape);
    alltoallv(data, MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, both.origin(),
              in.counts.data(), in.places.data(), shape.type.get());
    both.expect(blocks(false));
  }
}

SCENARIO(reductions_of_each_constructor) {
  for (const Shape& shape : all_shapes()) {
    // MPICH 4.0 overruns its own temporary buffer for these, on host memory too.
    if (shape.extent < 0 && world_size() > 1) continue;
    const Adder adder(shape);
    const Field send(shape, multiples_of(world_rank() + 1));
    const Field recv(shape);
    const int count = kBlock / shape.size();
    allreduce(Data::irregular, send.origin(), recv.origin(), count, shape.type.get(), adder.op);
    recv.expect(multiples_of(rank_total()));
    send.expect(multiples_of(world_rank() + 1));
    wait_for(iallreduce(Data::irregular, MPI_IN_PLACE, send.origin(), count, shape.type.get(),
                        adder.op));
    send.expect(multiples_of(rank_total()));
  }
}

// Two requests share a buffer, each with the other's gaps. The type is freed before they end.
SCENARIO(gaps_of_another_request) {
  Shape alternate{"every other", Type(MPI_Type_create_resized, MPI_INT, 0, 2 * kInt), {0}, 2};
  const Adder adder(alternate);
  const Array<int> values(2000, {world_rank() + 1, 100 * (world_rank() + 1)});
  std::array requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  {
    const Type type(std::move(alternate.type));
    for (const int i : {0, 1}) {
      requests[i] =
          iallreduce(Data::irregular, MPI_IN_PLACE, values.data() + i, 1000, type.get(), adder.op);
    }
  }
  const Type takes_its_handle(MPI_Type_contiguous, 7, MPI_DOUBLE);
  wait_for(requests[1]);
  wait_for(requests[0]);
  values.expect({rank_total(), 100 * rank_total()});
}

// A face of a cube, with rows of each width that the kernel has a way to move.
SCENARIO(short_rows_are_packed_by_a_kernel) {
  constexpr int kSide = 40;
  const Ints ones(world_size(), 1);
  const Ints places = counting(world_size(), 0);
  for (const Memory memory : {Memory::device, Memory::managed, Memory::pool}) {
    for (const int width : {1, 2, 3, 4, 8, 16}) {
      const int line = 2 * width;
      const Type face(MPI_Type_create_subarray, 3, list({kSide, kSide + 1, line}),
                      list({kSide, kSide, width}), list({0, 1, width}), MPI_ORDER_C, MPI_BYTE);
      const int extent = kSide * (kSide + 1) * line;
      Bytes sent(static_cast<std::size_t>(extent) * world_size());
      Bytes expected(sent.size(), kBlank);
      for (int i = 0; i < std::ssize(sent); ++i) {
        const auto value = [&](int from, int to) {
          return (i % extent + 7 * from + 31 * to) % 251;
        };
        sent[i] = value(world_rank(), i / extent);
        if (i % line >= width && i / line % (kSide + 1) > 0)
          expected[i] = value(i / extent, world_rank());
      }
      const Array<unsigned char> send(std::ssize(sent), sent, {memory});
      const Array<unsigned char> recv(std::ssize(sent), {}, {memory});
      const auto copies = [] { return simulated() ? calls_of("cuMemcpy2DAsync") : 0; };
      const std::uint64_t before = copies();
      alltoallv(Data::irregular, send.data(), ones.data(), places.data(), face.get(), recv.data(),
                ones.data(), places.data(), face.get());
      CHECK_EQUAL(copies(), before, "rows of ", width);
      recv.expect(expected);
    }
  }
}

// Each element has one int in each of two allocations, at absolute addresses.
SCENARIO(from_the_bottom) {
  const int ranks = world_size();
  const Ints ones(ranks, 1);
  Ints places = counting(ranks, 0);
  const auto spanning = [](const Array<int>& first, const Array<int>& second) {
    const Type both(MPI_Type_create_hindexed_block, 2, 1,
                    list({address_of(first.data()), address_of(second.data())}), MPI_INT);
    return Type(MPI_Type_create_resized, both.get(), 0, kInt);
  };
  for (const Memory second_memory : {Memory::device, Memory::host}) {
    const Array<int> send_first(ranks, {world_rank()});
    const Array<int> send_second(ranks, {world_rank() + 100}, {second_memory});
    const Array<int> recv_first(ranks);
    const Array<int> recv_second(ranks, {}, {second_memory});
    alltoallv(Data::irregular, MPI_BOTTOM, ones.data(), places.data(),
              spanning(send_first, send_second).get(), MPI_BOTTOM, Ints(ones).data(), places.data(),
              spanning(recv_first, recv_second).get());
    recv_first.expect(places);
    recv_second.expect(counting(ranks, 100));
  }

  // One run at an absolute address has no gaps.
  const Array<int> values(ranks, {world_rank()});
  const Type absolute(MPI_Type_create_hindexed_block, 1, 1, list({address_of(values.data())}),
                      MPI_INT);
  alltoallv(Data::plain, MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, MPI_BOTTOM, ones.data(),
            places.data(), absolute.get());
  values.expect(places);

  static MPI_Aint offset;
  offset = address_of(values.data());
  // NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the type.
  const auto add_there = [](void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
    const auto at = [](void* base) {
      return reinterpret_cast<int*>(reinterpret_cast<std::intptr_t>(base) + offset);
    };
    std::transform(at(in), at(in) + *count, at(inout), at(inout), std::plus());
  };
  MPI_Op op = MPI_OP_NULL;
  OK(MPI_Op_create(add_there, 1, &op));
  allreduce(Data::irregular, MPI_IN_PLACE, MPI_BOTTOM, ranks, absolute.get(), op);
  OK(MPI_Op_free(&op));
  for (int& place : places) place *= ranks;
  values.expect(places);
}

}  // namespace mpitest
