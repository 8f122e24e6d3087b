// The names of functions, and the patterns that match them.

#ifndef COMPILER_RL_NAMES_H
#define COMPILER_RL_NAMES_H

#include "llvm/ADT/StringRef.h"
#include "llvm/IR/Function.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

namespace compiler_rl {

/// Ends the symbols of a body that several functions share.
constexpr llvm::StringLiteral MergedSuffix = ".joint";

/// The name without the byte that marks it as an assembler label.
inline llvm::StringRef symbolOf(const llvm::Function &F) {
  return llvm::GlobalValue::dropLLVMManglingEscape(F.getName());
}

/// A symbol or a path may hold any bytes, but JSON only UTF-8.
inline std::string validText(llvm::StringRef Name) {
  return llvm::json::isUTF8(Name) ? Name.str() : llvm::json::fixUTF8(Name);
}

/// The name of the module's source file, without its folder.
inline std::string sourceFileOf(const llvm::Module &M) {
  return validText(llvm::sys::path::filename(M.getSourceFileName()));
}

/// \p Symbol without what LTO adds to keep the names of static functions apart.
llvm::StringRef sourceName(llvm::StringRef Symbol);

/// Whether one of the shell \p Patterns matches the source name of \p Symbol,
/// as it is or demangled without parameters.
bool matchesAny(llvm::ArrayRef<std::string> Patterns, llvm::StringRef Symbol);

} // namespace compiler_rl

#endif
