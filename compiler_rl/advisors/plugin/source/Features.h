// What a policy sees of a call site.

#ifndef COMPILER_RL_FEATURES_H
#define COMPILER_RL_FEATURES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Analysis/TensorSpec.h"
#include "llvm/Support/JSON.h"
#include <cstdint>

namespace compiler_rl {

/// The value of each of features(), in order. These are the channel's bytes.
using Observation = llvm::ArrayRef<int64_t>;

/// Each set has the one before it, and takes longer to compute.
enum class FeatureSet : uint8_t { Llvm, Ir, Trial, Code };

FeatureSet smallestSetWith(llvm::StringRef Name);

/// Each is one int64. LLVM's own come first.
llvm::ArrayRef<llvm::TensorSpec> features(FeatureSet Set);

/// Writes the members of the header that LLVM's channel sends.
void writeHeader(llvm::json::OStream &Json, FeatureSet Set);

template <typename T> llvm::StringRef bytesOf(llvm::ArrayRef<T> Values) {
  return {reinterpret_cast<const char *>(Values.data()),
          Values.size() * sizeof(T)};
}

} // namespace compiler_rl

#endif
