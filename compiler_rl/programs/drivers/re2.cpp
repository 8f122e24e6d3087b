// Matches, replaces and filters with patterns that reach each of RE2's engines.
#include <cstdio>
#include <string>
#include <vector>

#include "re2/filtered_re2.h"
#include "re2/re2.h"
#include "re2/set.h"

#include "opaque.h"

int main() {
  const char *const patterns[] = {R"((\w+)@(\w+)\.example)",
                                  R"(^(\d{4})-(\d\d))",
                                  R"((?i)(stra(?:ss|ß)e)\s+(\pN+))",
                                  R"((a|ab)(c|bcd)*?d\b)",
                                  R"((\p{Greek}+)|(x))",
                                  R"(([[:upper:]][^ ]{2,5}) (.*)$)"};
  std::string text =
      OPAQUE("2024-05 Mail ada@lovelace.example, STRASSE 12, abcdd, λόγος");
  RE2::Set set(RE2::DefaultOptions, OPAQUE(RE2::UNANCHORED));
  re2::FilteredRE2 filter(OPAQUE(3));
  for (const char *pattern : patterns) {
    pattern = OPAQUE(pattern);
    RE2 expression(pattern);
    std::string first, second, low, high, replaced = text;
    bool found = RE2::PartialMatch(text, expression, &first, &second);
    int count = RE2::GlobalReplace(&replaced, expression, OPAQUE(R"(<\2|\1>)"));
    std::printf("%d [%s] [%s] %d %s\n", found, first.c_str(), second.c_str(),
                count, replaced.c_str());
    found =
        RE2::PartialMatch(std::string(50000, '.') + text, expression, &first);
    expression.PossibleMatchRange(&low, &high, OPAQUE(6));
    std::printf("%d %d %zu %zu\n", found, expression.ProgramSize(), low.size(),
                high.size());
    int id;
    set.Add(pattern, nullptr);
    filter.Add(pattern, RE2::DefaultOptions, &id);
  }

  std::vector<int> matches;
  set.Compile();
  set.Match(text, &matches);
  std::vector<std::string> atoms;
  filter.Compile(&atoms);
  std::vector<int> present, filtered;
  for (size_t i = 0; i < atoms.size(); ++i)
    present.push_back(i);
  filter.AllMatches(text, present, &filtered);
  std::printf("%zu %zu %zu\n", matches.size(), atoms.size(), filtered.size());

  int whole = 0, mask = 0;
  double real = 0;
  RE2::FullMatch(OPAQUE("42 ff 2.5"), OPAQUE(R"((?P<n>\d+) (\w+) (\S+))"),
                 &whole, RE2::Hex(&mask), &real);
  RE2 broken(OPAQUE("a(b"), RE2::Quiet);
  std::printf("%d %d %g %s %s\n", whole, mask, real, broken.error().c_str(),
              RE2::QuoteMeta(OPAQUE("1+1")).c_str());
}
