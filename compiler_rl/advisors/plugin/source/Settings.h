// The JSON file beside the plugin. docs/plugin.md describes its keys.

#ifndef COMPILER_RL_SETTINGS_H
#define COMPILER_RL_SETTINGS_H

#include "Policy.h"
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
  /// clang's, while a network must do here what it does on the channel.
  bool followsHeuristicUnasked() const {
    return Named || (Ask.empty() && (!Stored || Stored->isTuned()));
  }

  std::optional<Policy> Stored;
  std::optional<Table> Named;
  std::optional<uint64_t> Seed;
  std::string Ask;
  std::string Records;
  std::string Name = "the policy";
  std::vector<std::string> Exclude;
  bool Defaults = false;
  bool Strict = false;
};

} // namespace compiler_rl

#endif
