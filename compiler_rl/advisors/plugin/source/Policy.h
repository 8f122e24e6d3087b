// A policy of either kind, from the JSON of advisors/plugin/policy.py.

#ifndef COMPILER_RL_POLICY_H
#define COMPILER_RL_POLICY_H

#include "Network.h"
#include <optional>

namespace compiler_rl {

class Policy {
public:
  /// An error names \p Path, the cause and the fix.
  static llvm::Expected<Policy> load(llvm::StringRef Path);

  const Network &network() const { return Net; }
  bool isTuned() const { return IsTuned; }

  /// The decision that a tuned policy stores under \p Key.
  std::optional<bool> find(int64_t Key) const;

private:
  bool read(const llvm::json::Value &Value, llvm::json::Path Where);
  bool readDecisions(const llvm::json::Value &Value, llvm::json::Path Where);

  Network Net;
  bool IsTuned = false;
  Tensor<int64_t> Keys; ///< Ascending.
  Tensor<uint8_t> Bits; ///< One per key, from the top bit of each byte.
};

} // namespace compiler_rl

#endif
