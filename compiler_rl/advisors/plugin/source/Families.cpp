#include "Families.h"
#include "Names.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace compiler_rl {

/// How deep in the call graph two functions are compared.
constexpr int ComparedDepth = 8;

/// LLVM's hash_combine is seeded anew in each process. The top bit stays clear,
/// as a DenseMap reserves the two largest keys.
static uint64_t combine(uint64_t Hash, uint64_t Word) {
  Hash = (Hash ^ Word) * 0x9e3779b97f4a7c15;
  return (Hash ^ (Hash >> 29)) >> 1;
}

static uint64_t hashOfName(const GlobalValue &Global) {
  return xxh3_64bits(sourceName(Global.getName()));
}

namespace {

/// A function's code, apart from the defined functions that it refers to.
struct Outline {
  explicit Outline(const Function &F);
  void addOperand(const Value &Operand);

  uint64_t Hash = 0;
  SmallVector<const Function *> Targets;
};

} // namespace

void Outline::addOperand(const Value &Operand) {
  const auto *Target = dyn_cast<Function>(&Operand);
  if (Target && !Target->isDeclaration())
    Targets.push_back(Target);
  else if (const auto *Global = dyn_cast<GlobalValue>(&Operand))
    Hash = combine(Hash, hashOfName(*Global));
  else if (const auto *Number = dyn_cast<ConstantInt>(&Operand))
    Hash = combine(Hash, Number->getLimitedValue());
  else if (const auto *Expression = dyn_cast<ConstantExpr>(&Operand))
    addOperand(*Expression->getOperand(0));
  else if (const auto *Parameter = dyn_cast<Argument>(&Operand))
    Hash = combine(Hash, Parameter->getArgNo());
}

Outline::Outline(const Function &F) {
  const DataLayout &Layout = F.getParent()->getDataLayout();
  for (const Instruction &I : instructions(F)) {
    if (I.isDebugOrPseudoInst() || I.isLifetimeStartOrEnd())
      continue;
    Hash = combine(Hash, I.getOpcode());
    Hash = combine(Hash, I.getType()->getScalarSizeInBits());
    if (const auto *Compare = dyn_cast<CmpInst>(&I))
      Hash = combine(Hash, Compare->getPredicate());
    // Instances of a template index different types, often by the same bytes.
    if (const auto *Address = dyn_cast<GEPOperator>(&I)) {
      APInt Offset(Layout.getIndexTypeSizeInBits(Address->getType()), 0);
      if (Address->accumulateConstantOffset(Layout, Offset)) {
        Hash = combine(Hash, Offset.getLimitedValue());
        continue;
      }
      TypeSize Step = Layout.getTypeAllocSize(Address->getSourceElementType());
      Hash = combine(Hash, Step.getKnownMinValue());
    }
    for (const Value *Operand : I.operands())
      addOperand(*Operand);
  }
}

static DenseMap<const Function *, uint64_t> hashFunctions(const Module &M) {
  std::vector<std::pair<const Function *, Outline>> Outlines;
  for (const Function &F : M)
    if (!F.isDeclaration())
      Outlines.emplace_back(&F, Outline(F));
  DenseMap<const Function *, uint64_t> Hashes, Deeper;
  for (int Depth = 0; Depth < ComparedDepth; ++Depth) {
    for (const auto &[F, Code] : Outlines) {
      uint64_t Hash = Code.Hash;
      for (const Function *Target : Code.Targets)
        Hash = combine(Hash, Hashes.lookup(Target));
      Deeper[F] = Hash;
    }
    std::swap(Hashes, Deeper);
  }
  return Hashes;
}

Families::Families(const Module &M) {
  DenseMap<const Function *, uint64_t> ByFunction = hashFunctions(M);
  for (auto [F, Hash] : ByFunction) {
    Hashes[F->getName()] = Hash;
    ++ByHash.try_emplace(Hash, Family{Hash, 0}).first->second.Members;
  }
  for (const Function &Caller : M) {
    double Share = 1 / static_cast<double>(of(Caller).Members);
    for (const Instruction &I : instructions(Caller))
      if (const auto *Call = dyn_cast<CallBase>(&I))
        if (auto Callee = ByFunction.find(Call->getCalledFunction());
            Callee != ByFunction.end())
          ByHash[Callee->second].Calls += Share;
  }
}

Family Families::of(const Function &F) const {
  auto Found = Hashes.find(F.getName());
  return Found == Hashes.end() ? Family{hashOfName(F)}
                               : ByHash.lookup(Found->second);
}

} // namespace compiler_rl
