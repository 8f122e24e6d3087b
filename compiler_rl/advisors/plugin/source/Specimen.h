// Functions taken out of their module, so that a trial cannot touch it.

#ifndef COMPILER_RL_SPECIMEN_H
#define COMPILER_RL_SPECIMEN_H

#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"
#include <optional>

namespace compiler_rl {

/// The bitcode of one function, which has no debug information. All that it
/// refers to is only declared.
class Specimen {
public:
  /// Absent if the back end might refuse \p F on its own. With \p Call, which
  /// is in \p F, the callee has its body too.
  static std::optional<Specimen> of(const llvm::Function &F,
                                    const llvm::CallBase *Call = nullptr);

  /// The function in a new module, with that call inlined. Null if that fails.
  llvm::Function *load(llvm::LLVMContext &Context) const;

private:
  llvm::SmallVector<char, 0> Bitcode;
};

} // namespace compiler_rl

#endif
