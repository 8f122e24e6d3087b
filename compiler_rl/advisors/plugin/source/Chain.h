// The keys of tuned decisions: policy/earlier/tuned.py's Chain in C++.

#ifndef COMPILER_RL_CHAIN_H
#define COMPILER_RL_CHAIN_H

#include "Features.h"
#include <array>
#include <cstdint>

namespace compiler_rl {

/// Turns one module's observations, in order, into keys. A key is the 8-byte
/// BLAKE2b (RFC 7693) of LLVM's features in all of them so far; LLVM only has
/// BLAKE3.
class Chain {
public:
  Chain();
  int64_t key(Observation Seen);

private:
  using State = std::array<uint64_t, 8>;

  State compress(bool IsLast) const;

  State Hash;
  std::array<uint64_t, 16> Block = {}; ///< Padded with zeros.
  size_t Filled = 0;
  uint64_t Bytes = 0;
};

} // namespace compiler_rl

#endif
