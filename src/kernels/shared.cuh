// For ranks on one GPU: one rank's kernel works on everyone's buffers, and never waits.
#pragma once

#include "kernels/flags.cuh"

namespace pmpiaccel::kernels {

__device__ __forceinline__ void shared_reduce(const SharedReduceArgs& args, unsigned block) {
  const Crew grid{block * blockDim.x + threadIdx.x, args.launch.blocks * blockDim.x};
  reduce_copy<2, 4>(
      grid, args.bytes, places(args.sources, [&](unsigned i) { return args.inputs[i]; }),
      places(args.targets, [&](unsigned i) { return args.outputs[i]; }), args.reduction);
  finish(args.launch);
}

// Each part begins at the warp after the last one's end, so small ones are reduced side by side.
__device__ __forceinline__ void shared_scatter(const SharedScatterArgs& args, unsigned block) {
  Crew grid{block * blockDim.x + threadIdx.x, args.launch.blocks * blockDim.x};
  for (unsigned index = 0; index < args.parts; ++index) {
    const ScatteredPart& part = args.part[index];
    if (std::uint64_t{grid.index} * kPackBytes < part.bytes) {
      reduce_copy<2, 4>(
          grid, part.bytes,
          places(args.sources, [&](unsigned i) { return args.inputs[i] + part.offset; }),
          places(1, [&](unsigned) { return part.to; }), args.reduction);
    }
    const auto threads =
        static_cast<unsigned>((part.bytes + kWarpBytes - 1) / kWarpBytes * kWarp) % grid.size;
    grid.index = (grid.index + grid.size - threads) % grid.size;
  }
  finish(args.launch);
}

__device__ __forceinline__ void swap(Crew crew, Address a, Address b, std::uint64_t bytes) {
  unsigned char* left = global(a);
  unsigned char* right = global(b);
  for (std::uint64_t offset = std::uint64_t{crew.index} * kPackBytes; offset < bytes;
       offset += std::uint64_t{crew.size} * kPackBytes) {
    const unsigned mask = data_mask(bytes - offset, 0);
    const Pack from_left = load_some(left + offset, mask);
    const Pack from_right = load_some(right + offset, mask);
    store_some(left + offset, from_right, mask);
    store_some(right + offset, from_left, mask);
  }
}

// The pieces are laid end to end, and each warp takes an equal stretch: so many small pieces move
// side by side, and skewed ones are balanced by bytes.
__device__ __forceinline__ void shared_move(const SharedMoveArgs& args, unsigned block) {
  const unsigned crew_size = blockDim.x < kWarp ? blockDim.x : kWarp;
  const unsigned crews = args.launch.blocks * (blockDim.x / crew_size);
  const Crew crew{threadIdx.x % crew_size, crew_size};
  const std::uint64_t share = args.piece[args.pieces - 1].end / crews + 1;
  const std::uint64_t begin = (block * blockDim.x + threadIdx.x) / crew_size * share;

  unsigned index = 0;
  for (unsigned step = 128; step > 0; step /= 2) {
    if (index + step <= args.pieces && args.piece[index + step - 1].end <= begin) index += step;
  }
  static_assert(kMaxPieces < 256);
  for (; index < args.pieces; ++index) {
    const Piece& piece = args.piece[index];
    const std::uint64_t start = index == 0 ? 0 : args.piece[index - 1].end;
    if (start >= begin + share) break;
    // Stretches meet on a whole line of the piece, which keeps its alignment.
    const auto cut = [&](std::uint64_t at) {
      const std::uint64_t line = at <= start ? 0 : (at - start + kLineBytes - 1) / kLineBytes;
      return line * kLineBytes < piece.end - start ? line * kLineBytes : piece.end - start;
    };
    const std::uint64_t offset = cut(begin);
    const std::uint64_t bytes = cut(begin + share) - offset;
    if (bytes == 0) continue;
    if (args.swaps) {
      swap(crew, piece.to + offset, piece.from + offset, bytes);
    } else {
      copy(crew, piece.to + offset, piece.from + offset, bytes);
    }
  }
  finish(args.launch);
}

}  // namespace pmpiaccel::kernels
