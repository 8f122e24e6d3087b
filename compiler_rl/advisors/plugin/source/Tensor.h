// An array of a policy, as advisors/plugin/policy.py writes it into JSON.

#ifndef COMPILER_RL_TENSOR_H
#define COMPILER_RL_TENSOR_H

#include "llvm/Support/JSON.h"
#include <vector>

namespace compiler_rl {

/// Exists for float, int64_t and uint8_t.
template <typename T> struct Tensor {
  bool hasShape(llvm::ArrayRef<uint64_t> Extents) const {
    return Extents.equals(Shape);
  }

  std::vector<uint64_t> Shape;
  std::vector<T> Values; ///< In row-major order, and finite.
};

template <typename T>
bool fromJSON(const llvm::json::Value &Value, Tensor<T> &Into,
              llvm::json::Path Where);

/// Tells \p Where of a mistake, and is false.
inline bool refuse(llvm::json::Path Where, llvm::StringLiteral Cause) {
  Where.report(Cause);
  return false;
}

} // namespace compiler_rl

#endif
