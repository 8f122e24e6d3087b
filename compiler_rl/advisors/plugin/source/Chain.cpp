#include "Chain.h"
#include "llvm/ADT/bit.h"

using namespace llvm;

namespace compiler_rl {

constexpr std::array<uint64_t, 8> InitialVector = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
    0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
    0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

/// The order in which each round takes the block's words, a hex digit each.
constexpr std::array<uint64_t, 10> Schedule = {
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194,
    0x7931dcbe265a40f8, 0x905724afe1bc683d, 0x2c6a0b834d75fe19,
    0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5,
    0xa2847615fb9e3cd0};

Chain::Chain() : Hash(InitialVector) {
  Hash[0] ^= 0x01010000 | sizeof(int64_t); // Sequential, unkeyed, 8 bytes.
}

int64_t Chain::key(Observation Seen) {
  for (int64_t Word : Seen.take_front(features(FeatureSet::Llvm).size())) {
    if (Filled == Block.size()) {
      Hash = compress(/*IsLast=*/false);
      Block = {};
      Filled = 0;
    }
    Block[Filled++] = Word;
    Bytes += sizeof(Word);
  }
  return static_cast<int64_t>(compress(/*IsLast=*/true)[0]);
}

Chain::State Chain::compress(bool IsLast) const {
  std::array<uint64_t, 16> V;
  copy(Hash, V.begin());
  copy(InitialVector, V.begin() + 8);
  V[12] ^= Bytes;
  if (IsLast)
    V[14] = ~V[14];
  for (size_t Round = 0; Round < 12; ++Round) {
    uint64_t Order = Schedule[Round % Schedule.size()];
    auto NextWord = [&] {
      Order = rotl(Order, 4);
      return Block[Order & 15];
    };
    auto Mix = [&](uint64_t &A, uint64_t &B, uint64_t &C, uint64_t &D) {
      for (auto [First, Second] : {std::pair(32, 24), std::pair(16, 63)}) {
        A += B + NextWord();
        D = rotr(D ^ A, First);
        C += D;
        B = rotr(B ^ C, Second);
      }
    };
    // The four columns, then the four diagonals.
    for (size_t Slant = 0; Slant < 2; ++Slant)
      for (size_t I = 0; I < 4; ++I)
        Mix(V[I], V[4 + (I + Slant) % 4], V[8 + (I + 2 * Slant) % 4],
            V[12 + (I + 3 * Slant) % 4]);
  }
  State Result = Hash;
  for (size_t I = 0; I < Result.size(); ++I)
    Result[I] ^= V[I] ^ V[I + 8];
  return Result;
}

} // namespace compiler_rl
