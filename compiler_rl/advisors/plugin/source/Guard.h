// Keeping a policy away from the call sites where inlining is a matter of
// safety: those between two sections, and those that the user excluded. They
// get the answer of the default build. So code for RAM does not move to flash,
// and a helper that the default folds into RAM does not stay behind.

#ifndef COMPILER_RL_GUARD_H
#define COMPILER_RL_GUARD_H

#include "DefaultBuild.h"
#include "llvm/ADT/StringSet.h"

namespace compiler_rl {

class Guard {
public:
  /// Call it before any inlining. It costs next to nothing unless the module
  /// has a protected function.
  llvm::Error prepare(const llvm::Module &M,
                      llvm::ArrayRef<std::string> Exclude, const Inliner &How);

  bool isProtected(const llvm::CallBase &Call) const;

  /// The default build's answer at \p Call, which is protected.
  bool answer(const llvm::CallBase &Call);

private:
  llvm::StringSet<> Excluded;
  DefaultBuild Default;
};

} // namespace compiler_rl

#endif
