// A policy.npz of either kind: policy/file.py and policy/tuned.py in C++.

#ifndef COMPILER_RL_POLICY_H
#define COMPILER_RL_POLICY_H

#include "Network.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"
#include <memory>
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
  llvm::Error loadDecisions(const Archive &From);

  std::unique_ptr<llvm::MemoryBuffer> File;
  Network Net;
  bool IsTuned = false;
  llvm::ArrayRef<llvm::support::little64_t> Keys; ///< Ascending, in File.
  llvm::StringRef Bits; ///< One per key, from the top bit of each byte.
};

} // namespace compiler_rl

#endif
