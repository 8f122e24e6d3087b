#include "Network.h"
#include "llvm/ADT/StringExtras.h"
#include <algorithm>
#include <cmath>

using namespace llvm;

namespace compiler_rl {

static bool fromJSON(const json::Value &Value, Network::Dense &Into,
                     json::Path Where) {
  std::string Name;
  json::ObjectMapper Mapper(Value, Where);
  if (!Mapper || !Mapper.map("kernel", Into.Kernel) ||
      !Mapper.map("bias", Into.Bias) || !Mapper.map("activation", Name))
    return false;
  if (Name == "relu")
    Into.Kind = Network::Activation::Relu;
  else if (Name == "tanh")
    Into.Kind = Network::Activation::Tanh;
  else if (Name != "linear")
    return refuse(Where, "unknown activation");
  return true;
}

bool Network::read(const json::Value &Value, json::Path Where,
                   ArrayRef<std::string> Offered) {
  std::vector<std::string> Names;
  json::ObjectMapper Mapper(Value, Where);
  if (!Mapper || !Mapper.map("features", Names))
    return false;
  for (const std::string &Name : Names) {
    if (const auto *Place = find(Offered, Name); Place != Offered.end())
      Places.push_back(Place - Offered.begin());
    else
      Missing.push_back(Name);
    Needed = std::max(Needed, smallestSetWith(Name));
  }
  return Mapper.map("knots", Knots) && Mapper.map("mean", Mean) &&
         Mapper.map("gain", Gain) && Mapper.map("constants", Constants) &&
         Mapper.map("layers", Layers) &&
         Mapper.map("categorical", IsCategorical) &&
         Mapper.map("epsilon", Epsilon) && checkShapes(Where);
}

std::string Network::missingFeatures() const { return join(Missing, ", "); }

bool Network::checkShapes(json::Path Where) const {
  uint64_t Channels = Places.size();
  if (!Channels || Knots.Values.empty())
    return refuse(Where, "it reads no features");
  if (!Knots.hasShape({Channels, Knots.Values.size() / Channels}) ||
      !Mean.hasShape(Channels) || !Gain.hasShape(Channels))
    return refuse(Where, "its normaliser has the wrong shape");
  uint64_t Width = 2 * Channels + Constants.size();
  for (const Dense &Layer : Layers) {
    uint64_t Outputs = Layer.Bias.Values.size();
    if (!Layer.Kernel.hasShape({Width, Outputs}))
      return refuse(Where, "a kernel has the wrong shape");
    Width = Outputs;
  }
  return Width == Scores().size() ||
         refuse(Where, "its last layer does not fit its action");
}

Network::Values Network::normalise(Observation Seen) const {
  constexpr float LogLimit = 6;
  size_t Channels = Places.size(), Quantiles = Knots.Shape[1];
  auto RankStep = static_cast<float>(2.0 / static_cast<double>(Quantiles));
  Values Inputs(2 * Channels);
  for (size_t C = 0; C < Channels; ++C) {
    auto Value = static_cast<float>(Seen[Places[C]]);
    const float *Row = &Knots.Values[C * Quantiles];
    auto Rank = std::lower_bound(Row, Row + Quantiles, Value) - Row;
    Inputs[C] = static_cast<float>(Rank) * RankStep - 1;
    // In double precision, every C library rounds to the same float.
    auto Log = static_cast<float>(std::log1p(std::fabs(double{Value})));
    Inputs[Channels + C] = std::clamp(
        (std::copysign(Log, Value) - Mean.Values[C]) * Gain.Values[C],
        -LogLimit, LogLimit);
  }
  Inputs.append(Constants.begin(), Constants.end());
  return Inputs;
}

/// Each sum runs in the order of the inputs, so that the result is the same
/// with vectors of any width, and so on every machine.
Network::Values Network::apply(const Dense &Layer, const Values &Inputs) {
  size_t Width = Layer.Bias.Values.size();
  Values Outputs(Width);
  float *__restrict Sums = Outputs.data();
  const float *Row = Layer.Kernel.Values.data();
  for (float Input : Inputs) {
    if (Input != 0)
      for (size_t I = 0; I < Width; ++I)
        Sums[I] += Input * Row[I];
    Row += Width;
  }
  for (size_t I = 0; I < Width; ++I) {
    Sums[I] += Layer.Bias.Values[I];
    if (Layer.Kind == Activation::Relu)
      Sums[I] = std::max(Sums[I], 0.0F);
    else if (Layer.Kind == Activation::Tanh)
      Sums[I] = static_cast<float>(std::tanh(double{Sums[I]}));
  }
  return Outputs;
}

Scores Network::evaluate(Observation Seen) const {
  Values Current = normalise(Seen);
  for (const Dense &Layer : Layers)
    Current = apply(Layer, Current);
  return {Current[0], Current[1]};
}

} // namespace compiler_rl
