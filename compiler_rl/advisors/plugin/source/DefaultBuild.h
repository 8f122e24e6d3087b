// What the heuristic does with a module when no policy interferes.

#ifndef COMPILER_RL_DEFAULTBUILD_H
#define COMPILER_RL_DEFAULTBUILD_H

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Passes/PassBuilder.h"
#include <optional>
#include <vector>

namespace compiler_rl {

/// The inliner that an advisor is made for, in enough detail to run it again.
struct Inliner {
  llvm::PassBuilder &Builder;
  /// Absent if no passes run between its decisions, as in full LTO.
  std::optional<llvm::OptimizationLevel> Level;
  llvm::InlineParams Params;
  llvm::InlineContext Context;
};

/// Asking the heuristic in mid-build would not do: by then the policy may have
/// grown a helper, or given it more callers, so that it is no longer inlined.
class DefaultBuild {
public:
  /// Inlines a copy of \p M.
  static llvm::Expected<DefaultBuild> run(const llvm::Module &M,
                                          const Inliner &How);

  void add(llvm::StringRef Caller, llvm::StringRef Callee, bool Inlined);

  /// The default's next decision about these two functions.
  bool next(llvm::StringRef Caller, llvm::StringRef Callee);

private:
  struct Sites {
    std::vector<bool> Inlined;
    size_t Taken = 0;
  };

  llvm::StringMap<llvm::StringMap<Sites>> ByCallerAndCallee;
  llvm::StringMap<llvm::StringSet<>> InlinedInto;
};

} // namespace compiler_rl

#endif
