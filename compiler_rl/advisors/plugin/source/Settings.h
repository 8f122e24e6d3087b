// The JSON file beside the plugin. ../settings.py describes its keys.

#ifndef COMPILER_RL_SETTINGS_H
#define COMPILER_RL_SETTINGS_H

#include "Chooser.h"
#include "Merging.h"
#include "Names.h"
#include "Policy.h"
#include "Recipe.h"
#include "Table.h"
#include <optional>
#include <string>
#include <vector>

namespace compiler_rl {

struct Settings {
  /// The settings beside the name that the plugin was loaded by. They are read
  /// once in a process.
  static llvm::Expected<const Settings &> get();

  /// Whether anything but the heuristic answers.
  bool hasPolicy() const { return Stored || Named || !Ask.empty(); }

  /// Whether the heuristic decides the calls that LLVM's ML advisor declines
  /// without asking. Listed decisions need that to be able to equal plain
  /// clang's. A network that also runs on the channel must do what it does
  /// there.
  bool followsHeuristicUnasked() const {
    return Named || featureSet() != FeatureSet::Llvm ||
           (Ask.empty() && (!Stored || Stored->isTuned()));
  }

  /// What is asked for, or what the network reads if that is more.
  FeatureSet featureSet() const {
    return Stored ? std::max(Wanted, Stored->network().neededFeatures())
                  : Wanted;
  }

  bool excludes(const llvm::Function &F) const {
    return matchesAny(Exclude, symbolOf(F)) || matchesAny(Placed, symbolOf(F));
  }

  /// Whether \p F must have the machine code that the plain build gives it.
  bool spares(const llvm::Function &F) const;

  std::optional<Policy> Stored;
  std::optional<Table> Named;
  Merges Merging;
  Recipes ByFunction;
  std::optional<Chooser> Choosing;
  std::optional<uint64_t> Seed;
  std::string Ask;
  std::string Records;
  std::string Snapshots;
  std::string Surveys;
  std::string Name = "the policy";
  std::vector<std::string> Exclude, Placed;
  std::optional<std::string> Mark;
  FeatureSet Wanted = FeatureSet::Llvm; ///< For the records, and to ask with.
  bool Outlines = false;
  bool SkipHot = false;
  bool WaitsForLink = false;
  bool SkipsLink = false;
  int64_t TrialBytes = 0;
  bool Defaults = false;
  bool StripsDebugInfo = false;
  bool Strict = false;
};

} // namespace compiler_rl

#endif
