// What a decision about a callee rests on. A tuned answer is only used while
// the callee is much as it was when the answer was measured.

#ifndef COMPILER_RL_PREMISES_H
#define COMPILER_RL_PREMISES_H

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"
#include <cstdint>

namespace compiler_rl {

struct Premise {
  int64_t Uses = 0;
  int64_t Instructions = 0;
  int64_t StackBytes = 0;

  /// Makes it hold for a namesake too.
  void widen(const Premise &Other);
  bool holdsFor(const Premise &Now) const;
};

/// By symbol. Call it before any inlining. Debug information does not count.
llvm::StringMap<Premise> measurePremises(const llvm::Module &M);

} // namespace compiler_rl

#endif
