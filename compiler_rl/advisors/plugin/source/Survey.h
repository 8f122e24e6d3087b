// What a policy for recipes sees of a function. docs/recipes.md describes it.

#ifndef COMPILER_RL_SURVEY_H
#define COMPILER_RL_SURVEY_H

#include "llvm/IR/Function.h"
#include "llvm/Support/Error.h"
#include <string>
#include <vector>

namespace compiler_rl {

std::vector<std::string> surveyedFeatures();

/// The value of each of surveyedFeatures(), in order.
std::vector<int64_t> survey(llvm::Function &F);

/// Writes the features of \p Functions to a new JSON file in \p Folder.
llvm::Error writeSurvey(llvm::StringRef Folder,
                        llvm::ArrayRef<llvm::Function *> Functions);

} // namespace compiler_rl

#endif
