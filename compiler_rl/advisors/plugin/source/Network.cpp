#include "Network.h"
#include "Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include <algorithm>
#include <cmath>

using namespace llvm;

namespace compiler_rl {

/// The objects of the list \p Key; null for an element that is something else.
static std::vector<const json::Object *> objects(const Archive &From,
                                                 StringRef Key) {
  std::vector<const json::Object *> Result;
  if (const json::Array *List = From.meta().getArray(Key))
    for (const json::Value &Element : *List)
      Result.push_back(Element.getAsObject());
  return Result;
}

static StringRef text(const json::Object *Object, StringRef Key) {
  return Object ? Object->getString(Key).value_or("") : "";
}

/// Where an observation has the feature \p Spec, if it does.
static std::optional<size_t> placeOf(const json::Object *Spec) {
  const json::Array *Shape = Spec ? Spec->getArray("shape") : nullptr;
  auto IsOne = [](const json::Value &V) { return V.getAsInteger() == 1; };
  if (!Shape || !all_of(*Shape, IsOne))
    return std::nullopt;
  StringRef Name = text(Spec, "name");
  for (auto [Place, Offered] : enumerate(features(FeatureSet::Trial)))
    if (Offered.name() == Name)
      return Place;
  return std::nullopt;
}

std::string Network::missingFeatures(const Archive &From) {
  SmallVector<StringRef> Names;
  for (const json::Object *Spec : objects(From, "features"))
    if (!placeOf(Spec))
      Names.push_back(text(Spec, "name"));
  return join(Names, ", ");
}

Expected<Network> Network::load(const Archive &From) {
  Network Result;
  const json::Object &Meta = From.meta();
  StringRef Head = text(&Meta, "head");
  if ((Head != "categorical" && Head != "q") || Meta.getObject("mask"))
    return failure("its head does not choose between two answers");
  Result.IsCategorical = Head == "categorical";
  if (const json::Object *Exploration = Meta.getObject("exploration"))
    Result.Epsilon = Exploration->getNumber("epsilon").value_or(0);
  if (const json::Array *Constants = Meta.getArray("constants"))
    for (const json::Value &Constant : *Constants) {
      std::optional<double> Number = Constant.getAsNumber();
      if (!Number)
        return failure("a constant is not a number");
      Result.Constants.push_back(static_cast<float>(*Number));
    }
  if (Error E = Result.loadNormaliser(From))
    return E;
  if (Error E = Result.loadLayers(From))
    return E;
  return Result;
}

Error Network::loadNormaliser(const Archive &From) {
  for (const json::Object *Spec : objects(From, "features")) {
    std::optional<size_t> Place = placeOf(Spec);
    if (!Place)
      return failure("a feature has no name");
    Places.push_back(*Place);
    Needed = std::max(Needed, smallestSetWith(text(Spec, "name")));
  }
  Expected<Array> Table = From.array("knots", 2);
  if (!Table)
    return Table.takeError();
  Quantiles = Table->Shape[1];
  if (Places.empty() || !Quantiles)
    return failure("it reads no features");
  if (Error E =
          From.floats("knots", {Places.size(), Quantiles}).moveInto(Knots))
    return E;
  if (Error E = From.floats("mean", Places.size()).moveInto(Mean))
    return E;
  return From.floats("gain", Places.size()).moveInto(Gain);
}

Error Network::loadLayers(const Archive &From) {
  size_t Width = 2 * Places.size() + Constants.size();
  for (const json::Object *Spec : objects(From, "layers")) {
    std::string Index = std::to_string(Layers.size());
    Dense &Layer = Layers.emplace_back();
    StringRef Name = text(Spec, "activation");
    if (Name == "relu")
      Layer.Kind = Activation::Relu;
    else if (Name == "tanh")
      Layer.Kind = Activation::Tanh;
    else if (Name != "linear")
      return failure("unknown activation '" + Name + "'");
    if (text(Spec, "kind") != "dense")
      return failure("unknown kind of layer '" + text(Spec, "kind") + "'");
    Expected<Array> Bias = From.array("bias" + Index, 1);
    if (!Bias)
      return Bias.takeError();
    size_t Outputs = Bias->Shape[0];
    if (Error E = From.floats("bias" + Index, Outputs).moveInto(Layer.Bias))
      return E;
    if (Error E = From.floats("kernel" + Index, {Width, Outputs})
                      .moveInto(Layer.Kernel))
      return E;
    Width = Outputs;
  }
  if (Width != Scores().size())
    return failure("its last layer does not fit its action");
  return Error::success();
}

Network::Values Network::normalise(Observation Seen) const {
  constexpr float LogLimit = 6;
  size_t Channels = Places.size();
  auto RankStep = static_cast<float>(2.0 / static_cast<double>(Quantiles));
  Values Inputs(2 * Channels);
  for (size_t C = 0; C < Channels; ++C) {
    auto Value = static_cast<float>(Seen[Places[C]]);
    const float *Row = &Knots[C * Quantiles];
    auto Rank = std::lower_bound(Row, Row + Quantiles, Value) - Row;
    Inputs[C] = static_cast<float>(Rank) * RankStep - 1;
    // In double precision, every C library rounds to the same float.
    auto Log = static_cast<float>(std::log1p(std::fabs(double{Value})));
    Inputs[Channels + C] = std::clamp(
        (std::copysign(Log, Value) - Mean[C]) * Gain[C], -LogLimit, LogLimit);
  }
  Inputs.append(Constants.begin(), Constants.end());
  return Inputs;
}

/// Each sum runs in the order of the inputs, so that the result is the same
/// with vectors of any width, and so on every machine.
Network::Values Network::apply(const Dense &Layer, const Values &Inputs) {
  size_t Width = Layer.Bias.size();
  Values Outputs(Width);
  float *__restrict Sums = Outputs.data();
  const float *Row = Layer.Kernel.data();
  for (float Input : Inputs) {
    if (Input != 0)
      for (size_t I = 0; I < Width; ++I)
        Sums[I] += Input * Row[I];
    Row += Width;
  }
  for (size_t I = 0; I < Width; ++I) {
    Sums[I] += Layer.Bias[I];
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
