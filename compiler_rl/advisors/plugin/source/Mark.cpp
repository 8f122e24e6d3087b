#include "Mark.h"
#include "Names.h"
#include "llvm/IR/Constants.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace compiler_rl {

static std::string markLine(const Module &M, StringRef Policy,
                            const Departures &Made,
                            ArrayRef<std::string> WithRecipes) {
  std::string Line = "compiler-rl mark 1 ";
  raw_string_ostream OS(Line);
  json::OStream Json(OS);
  Json.object([&] {
    Json.attribute("policy", Policy);
    Json.attribute("source", sourceFileOf(M));
    Json.attributeArray("departures", [&] {
      for (const auto &[Caller, Callee, Inlined] : Made.sites())
        Json.value({validText(Caller), validText(Callee), Inlined});
    });
    Json.attribute("recipes", json::Array(WithRecipes));
  });
  return Line + '\n';
}

void addMark(Module &M, StringRef Policy, const Departures &Made,
             ArrayRef<std::string> WithRecipes, bool InBitcode) {
  if (!Triple(M.getTargetTriple()).isOSBinFormatELF())
    return;
  std::string Line = markLine(M, Policy, Made, WithRecipes);
  LLVMContext &Context = M.getContext();
  GlobalVariable *Mark = nullptr;
  if (InBitcode) {
    // Bitcode packs data in bits, but has names as they are. Linkers pass over
    // those that start with "llvm.".
    Mark = new GlobalVariable(M, Type::getInt8Ty(Context), /*isConstant=*/true,
                              GlobalValue::ExternalLinkage, nullptr,
                              "llvm." + Line);
  } else {
    Constant *Text = ConstantDataArray::getString(Context, Line, false);
    Mark = new GlobalVariable(M, Text->getType(), /*isConstant=*/true,
                              GlobalValue::PrivateLinkage, Text,
                              "compiler_rl.mark");
    Mark->setSection(".compiler_rl.mark");
    Mark->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    Mark->setMetadata(LLVMContext::MD_exclude, MDNode::get(Context, {}));
  }
  Mark->setNoSanitizeMetadata();
  appendToCompilerUsed(M, Mark);
}

} // namespace compiler_rl
