// The portable policy: policy/normaliser.py and policy/portable.py in C++.

#ifndef COMPILER_RL_NETWORK_H
#define COMPILER_RL_NETWORK_H

#include "Features.h"
#include "Tensor.h"
#include <array>
#include <string>
#include <vector>

namespace compiler_rl {

/// The scores of no and of yes.
using Scores = std::array<float, 2>;

class Network {
public:
  /// An observation has the features \p Offered. On a mistake it tells
  /// \p Where, and is false.
  bool read(const llvm::json::Value &Value, llvm::json::Path Where,
            llvm::ArrayRef<std::string> Offered);
  /// The features that it reads and this LLVM lacks, as a list in words. If
  /// there are any, it cannot be evaluated.
  std::string missingFeatures() const;

  Scores evaluate(Observation Seen) const;
  FeatureSet neededFeatures() const { return Needed; }

  /// Whether the scores are logits. If not, they are Q values.
  bool isCategorical() const { return IsCategorical; }
  /// With Q values, the chance that a sample is a uniformly random choice.
  double epsilon() const { return Epsilon; }

  enum class Activation : uint8_t { Linear, Relu, Tanh };
  struct Dense {
    Tensor<float> Kernel, Bias;
    Activation Kind = Activation::Linear;
  };

private:
  using Values = llvm::SmallVector<float, 256>;

  bool checkShapes(llvm::json::Path Where) const;
  Values normalise(Observation Seen) const;
  static Values apply(const Dense &Layer, const Values &Inputs);

  std::vector<size_t> Places; ///< Of each channel in an observation.
  FeatureSet Needed = FeatureSet::Llvm;
  std::vector<std::string> Missing;
  Tensor<float> Knots, Mean, Gain;
  std::vector<double> Constants;
  std::vector<Dense> Layers;
  bool IsCategorical = true;
  double Epsilon = 0;
};

} // namespace compiler_rl

#endif
