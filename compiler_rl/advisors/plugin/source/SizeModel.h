// The bytes of a function on its processor, by a linear model of its IR.

#ifndef COMPILER_RL_SIZEMODEL_H
#define COMPILER_RL_SIZEMODEL_H

#include "llvm/IR/Function.h"
#include "llvm/IR/InstrTypes.h"
#include <cstdint>

namespace compiler_rl {

/// How often some code has each part that the model has a price for.
class Parts {
public:
  /// Of all of \p F, with its frame and its unwind data.
  explicit Parts(const llvm::Function &F);
  /// Of \p Call and its arguments.
  explicit Parts(const llvm::CallBase &Call);

  int64_t bytes() const;
  /// Without what a copy in another function does not need.
  int64_t bodyBytes() const;

#define PART(Name, ...) int64_t Name = 0;
#include "SizeModel.def"

private:
  enum class Processor : uint8_t { X86, Arm, AArch64, RiscV };

  explicit Parts(const llvm::Module &M);
  void add(const llvm::Instruction &I);
  void addCall(const llvm::CallBase &Call);
  void addOperation(const llvm::Instruction &I);
  void addOperand(const llvm::Value &Operand);
  void addKeptValues(const llvm::Function &F);

  const llvm::DataLayout *Layout;
  Processor Kind = Processor::X86;
};

} // namespace compiler_rl

#endif
