// Renders a page as HTML, and as a table of contents.
#include <stdio.h>

#include "html.h"

static const uint8_t page[] =
    "# Title\n\nSome *stress* -- and a \"[link](#a)\"."
    "[^1]\n\n| a | b |\n|---|--:|\n| 1 | `2` |\n\n"
    "1. One\n2. Two\n\n[^1]: A note.\n";
static volatile hoedown_extensions extensions = HOEDOWN_EXT_BLOCK;

static void render(hoedown_renderer *renderer) {
  hoedown_document *document = hoedown_document_new(renderer, extensions, 16);
  hoedown_buffer *html = hoedown_buffer_new(64);
  hoedown_buffer *typeset = hoedown_buffer_new(64);
  hoedown_document_render(document, html, page, sizeof page - 1);
  hoedown_html_smartypants(typeset, html->data, html->size);
  puts(hoedown_buffer_cstr(typeset));
  hoedown_buffer_free(html);
  hoedown_buffer_free(typeset);
  hoedown_document_free(document);
  hoedown_html_renderer_free(renderer);
}

int main(void) {
  render(hoedown_html_renderer_new(0, 2));
  render(hoedown_html_toc_renderer_new(2));
  return 0;
}
