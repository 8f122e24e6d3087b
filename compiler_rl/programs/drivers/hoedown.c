// Renders a page as HTML, and as a table of contents.
#include <stdio.h>

#include "html.h"

#include "opaque.h"

static const uint8_t page[] =
    "# Title\n\nSome *stress* -- and a \"[link](#a)\"."
    "[^1]\n\n| a | b |\n|---|--:|\n| 1 | `2` |\n\n"
    "1. One\n2. Two\n\n[^1]: A note.\n";

static void render(hoedown_renderer *renderer) {
  hoedown_document *document =
      hoedown_document_new(renderer, OPAQUE(HOEDOWN_EXT_BLOCK), OPAQUE(16));
  hoedown_buffer *html = hoedown_buffer_new(64);
  hoedown_buffer *typeset = hoedown_buffer_new(64);
  hoedown_document_render(document, html, OPAQUE(page),
                          OPAQUE(sizeof page - 1));
  hoedown_html_smartypants(typeset, html->data, html->size);
  puts(hoedown_buffer_cstr(typeset));
  hoedown_buffer_free(html);
  hoedown_buffer_free(typeset);
  hoedown_document_free(document);
  hoedown_html_renderer_free(renderer);
}

int main(void) {
  render(hoedown_html_renderer_new(OPAQUE(0), OPAQUE(2)));
  render(hoedown_html_toc_renderer_new(OPAQUE(2)));
  return 0;
}
