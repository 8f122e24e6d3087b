#include "Names.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/Support/ConvertUTF.h"
#include <string>

using namespace llvm;

namespace compiler_rl {

StringRef sourceName(StringRef Symbol) {
  Symbol.consume_back(".llvm.merged"); // From devirtualising its calls.
  auto [Stem, Number] = Symbol.rsplit('.');
  if (Number.empty() || !all_of(Number, isDigit))
    return Symbol;
  Stem.consume_back(".llvm");
  return Stem;
}

/// The length of the element that starts \p Pattern if it matches \p Letter, or
/// else 0. As in Python's fnmatch, and unlike in LLVM's or the C library's, a
/// backslash, a caret and a bracket that is never closed are ordinary letters.
static size_t matchLetter(std::wstring_view Pattern, wchar_t Letter) {
  if (Pattern[0] == '[') {
    bool IsNegated = Pattern.size() > 1 && Pattern[1] == '!';
    size_t First = IsNegated ? 2 : 1;
    size_t End = Pattern.find(']', First + 1);
    if (End != std::wstring_view::npos) {
      bool Found = false;
      for (size_t I = First; I < End; ++I) {
        wchar_t Low = Pattern[I];
        if (I + 2 < End && Pattern[I + 1] == '-')
          I += 2;
        Found |= Low <= Letter && Letter <= Pattern[I];
      }
      return Found != IsNegated ? End + 1 : 0;
    }
  }
  return Pattern[0] == '?' || Pattern[0] == Letter ? 1 : 0;
}

static bool matches(std::wstring_view Pattern, std::wstring_view Name) {
  // Where to go on if the last star has to take one more letter.
  std::optional<std::pair<std::wstring_view, std::wstring_view>> AfterStar;
  while (!Name.empty()) {
    if (!Pattern.empty() && Pattern[0] == '*') {
      Pattern.remove_prefix(1);
      AfterStar = {Pattern, Name};
    } else if (size_t Length =
                   Pattern.empty() ? 0 : matchLetter(Pattern, Name[0])) {
      Pattern.remove_prefix(Length);
      Name.remove_prefix(1);
    } else if (AfterStar) {
      AfterStar->second.remove_prefix(1);
      std::tie(Pattern, Name) = *AfterStar;
    } else {
      return false;
    }
  }
  return Pattern.find_first_not_of('*') == std::wstring_view::npos;
}

static std::wstring letters(StringRef Text) {
  std::wstring Wide;
  if (!ConvertUTF8toWide(Text, Wide))
    Wide.assign(Text.bytes_begin(), Text.bytes_end());
  return Wide;
}

bool matchesAny(ArrayRef<std::string> Patterns, StringRef Symbol) {
  if (Patterns.empty())
    return false;
  StringRef Plain = sourceName(Symbol);
  std::string Readable;
  if (!nonMicrosoftDemangle(Plain, Readable, /*CanHaveLeadingDot=*/true,
                            /*ParseParams=*/false))
    Readable = Plain.str();
  return any_of(Patterns, [&](StringRef Pattern) {
    std::wstring Wide = letters(Pattern);
    return matches(Wide, letters(Plain)) || matches(Wide, letters(Readable));
  });
}

} // namespace compiler_rl
