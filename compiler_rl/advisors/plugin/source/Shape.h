// What a function is made of, and about how many bytes of code that is.

#ifndef COMPILER_RL_SHAPE_H
#define COMPILER_RL_SHAPE_H

#include "SizeModel.h"
#include "llvm/IR/Instruction.h"
#include "llvm/IR/PassManager.h"
#include <cstdint>
#include <optional>

namespace compiler_rl {

/// Most intrinsics are not.
bool isRealCall(const llvm::Instruction &I);

/// A guess at the machine code of \p I on a typical target. A policy also sees
/// the kind of target, and learns how far off this is there.
int64_t estimateBytes(const llvm::Instruction &I);

/// Of a function, or of a change to it.
struct Estimates {
  int64_t Bytes, FittedBytes, Calls, Allocas;
};

struct Shape {
  explicit Shape(const llvm::Function &F);

  Parts Fitted;
  int64_t Bytes = 0;
  int64_t Instructions = 0;
  int64_t Calls = 0;
  int64_t ThrowingCalls = 0; ///< They become invokes if an invoke inlines them.
  int64_t LandingPads = 0;
  int64_t Allocas = 0;
  bool HasBlockAddress = false;
  /// The first trial fills these in. They cannot be analyses of their own, as
  /// the manager breaks if one function's analysis asks about another function.
  std::optional<Estimates> Simplified;
  std::optional<std::optional<int64_t>> Generated;
};

struct ShapeAnalysis : llvm::AnalysisInfoMixin<ShapeAnalysis> {
  using Result = Shape;
  static Shape run(llvm::Function &F, llvm::FunctionAnalysisManager &) {
    return Shape(F);
  }
  static inline llvm::AnalysisKey Key;
};

} // namespace compiler_rl

#endif
