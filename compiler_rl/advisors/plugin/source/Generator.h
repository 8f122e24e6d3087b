// Real code generation on trial: the bytes that one function comes to.

#ifndef COMPILER_RL_GENERATOR_H
#define COMPILER_RL_GENERATOR_H

#include "Specimen.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_rl {

/// A back end of its own. It works in other contexts than the build's, so that
/// no remark, warning or error of a trial reaches the user.
class Generator {
public:
  using Preparation = llvm::function_ref<void(
      llvm::Function &, llvm::PassBuilder &, llvm::FunctionAnalysisManager &)>;

  /// For the functions of the module of \p First. Null unless that is ELF, for
  /// a processor that the size model knows.
  static std::unique_ptr<Generator> create(const llvm::Function &First);

  /// The function's code, tables and unwind data, after \p Prepare has had it.
  /// Absent if the back end reports an error.
  std::optional<int64_t> bytes(const Specimen &Of, Preparation Prepare);

private:
  explicit Generator(llvm::TargetMachine *Machine);
  std::optional<int64_t> measure(llvm::StringRef Object) const;

  std::unique_ptr<llvm::TargetMachine> Machine;
  llvm::PassBuilder Builder;
};

} // namespace compiler_rl

#endif
