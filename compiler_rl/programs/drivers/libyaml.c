// Loads a document and writes it out again.
#include <stdio.h>

#include "yaml.h"

#include "opaque.h"

static const unsigned char text[] = "%YAML 1.1\n---\n"
                                    "base: &base {speed: 9600, parity: none}\n"
                                    "ports:\n"
                                    "  - *base\n"
                                    "  - !!str 'second port'\n"
                                    "note: >\n  folded\n  lines\n";
static unsigned char written[1000];

int main(void) {
  yaml_parser_t parser;
  yaml_emitter_t emitter;
  yaml_document_t document;
  size_t length = 0;
  yaml_parser_initialize(&parser);
  yaml_parser_set_input_string(&parser, OPAQUE(text), OPAQUE(sizeof text - 1));
  yaml_emitter_initialize(&emitter);
  yaml_emitter_set_output_string(&emitter, OPAQUE(written),
                                 OPAQUE(sizeof written), &length);
  int done = yaml_parser_load(&parser, &document) &&
             yaml_emitter_dump(&emitter, &document) &&
             yaml_emitter_close(&emitter);
  yaml_emitter_delete(&emitter);
  yaml_parser_delete(&parser);
  printf("%.*s", (int)length, written);
  return !done;
}
