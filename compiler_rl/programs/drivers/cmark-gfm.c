// Parses a document with every extension, and renders it in every format.
#include <stdio.h>
#include <stdlib.h>

#include "cmark-gfm-core-extensions.h"
#include "cmark-gfm.h"

#include "opaque.h"

static const char document[] =
    "Title\n=====\n\n"
    "Some *light*, **strong** and ~~struck~~ \"text\" -- with `code`, &auml; "
    "&#955;,\n"
    "a [link][Ref], ![a picture](a.png 'title'), www.example.org and a "
    "note[^1].\n\n"
    "> 1. quoted\n>    - [x] done\n>    - [ ] open\n> 2. <b>raw</b> "
    "<me@example.org>\n\n"
    "| left | right |\n| :--- | ----: |\n| a \\| b | 1 |\n\n"
    "```c\nint main(void);\n```\n\n---\n\n<script>filtered</script>\n\n"
    "[ref]: </some path> \"Reference\"\n[^1]: The note.\n";

static void print(char *text) {
  puts(text);
  free(text);
}

int main(void) {
  static const char *const extensions[] = {"table", "strikethrough", "autolink",
                                           "tagfilter", "tasklist"};
  int options = OPAQUE(CMARK_OPT_SMART | CMARK_OPT_FOOTNOTES |
                       CMARK_OPT_UNSAFE | CMARK_OPT_VALIDATE_UTF8);
  int width = OPAQUE(60);
  cmark_gfm_core_extensions_ensure_registered();
  cmark_parser *parser = cmark_parser_new(options);
  for (size_t i = 0; i < sizeof extensions / sizeof *extensions; ++i)
    cmark_parser_attach_syntax_extension(
        parser, cmark_find_syntax_extension(OPAQUE(extensions[i])));
  cmark_parser_feed(parser, OPAQUE(document), OPAQUE(sizeof document - 1));
  cmark_node *root = cmark_parser_finish(parser);
  print(cmark_render_html(root, options,
                          cmark_parser_get_syntax_extensions(parser)));
  print(cmark_render_xml(root, OPAQUE(options | CMARK_OPT_SOURCEPOS)));
  print(cmark_render_man(root, options, width));
  print(cmark_render_latex(root, options, width));
  print(cmark_render_commonmark(root, options, width));
  print(cmark_render_plaintext(root, options, width));
  cmark_node_free(root);
  cmark_parser_free(parser);
}
