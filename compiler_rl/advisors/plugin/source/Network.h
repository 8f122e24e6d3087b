// The portable policy: policy/normaliser.py and policy/portable.py in C++.

#ifndef COMPILER_RL_NETWORK_H
#define COMPILER_RL_NETWORK_H

#include "Archive.h"
#include "Features.h"
#include <array>
#include <string>
#include <vector>

namespace compiler_rl {

/// The scores of not inlining and of inlining.
using Scores = std::array<float, 2>;

class Network {
public:
  /// The features that \p From reads and this LLVM lacks, as a list in words.
  static std::string missingFeatures(const Archive &From);
  static llvm::Expected<Network> load(const Archive &From);

  Scores evaluate(Observation Seen) const;
  FeatureSet neededFeatures() const { return Needed; }

  /// Whether the scores are logits. If not, they are Q values.
  bool isCategorical() const { return IsCategorical; }
  /// With Q values, the chance that a sample is a uniformly random choice.
  double epsilon() const { return Epsilon; }

private:
  enum class Activation : uint8_t { Linear, Relu, Tanh };
  struct Dense {
    std::vector<float> Kernel, Bias;
    Activation Kind = Activation::Linear;
  };
  using Values = llvm::SmallVector<float, 256>;

  llvm::Error loadNormaliser(const Archive &From);
  llvm::Error loadLayers(const Archive &From);
  Values normalise(Observation Seen) const;
  static Values apply(const Dense &Layer, const Values &Inputs);

  std::vector<size_t> Places; ///< Of each channel in an observation.
  FeatureSet Needed = FeatureSet::Llvm;
  size_t Quantiles = 0;
  std::vector<float> Knots, Mean, Gain, Constants;
  std::vector<Dense> Layers;
  bool IsCategorical = true;
  double Epsilon = 0;
};

} // namespace compiler_rl

#endif
