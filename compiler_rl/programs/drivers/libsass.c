// Compiles a style sheet in each output style, and then one with a mistake.
#include <sass.h>
#include <stdio.h>

#include "opaque.h"

static const char sheet[] =
    "$widths: (small: 30em, large: 60em + 12);\n"
    "$accent: #3a7bd5 !default;\n"
    "@function double($n) { @return $n * 2; }\n"
    "@mixin from($name) { @media (min-width: map-get($widths, $name)) { "
    "@content; } }\n"
    "%card { border: 1px solid darken($accent, 15%); &:hover > a { opacity: "
    ".5; } }\n"
    "@each $name, $width in $widths {\n"
    "  .box-#{$name} {\n"
    "    @extend %card;\n"
    "    font: { family: unquote('serif'); size: percentage(1 / 3); }\n"
    "    @include from($name) { width: double($width); color: mix($accent, "
    "red); }\n"
    "  }\n"
    "}\n"
    "@for $i from 1 through 3 {\n"
    "  li:nth-child(#{$i}) { @if $i % 2 == 0 { margin: 1in + $i * 1cm; }\n"
    "    @else { content: to-upper-case(str-slice('abcdef', $i)); } }\n"
    "}\n"
    "@supports (display: grid) { #{selector-unify('a.x', '.y')} { top: nth(1px "
    "2px, 2); } }\n";

static int compile(const char *source, enum Sass_Output_Style style,
                   int is_indented) {
  struct Sass_Data_Context *data =
      sass_make_data_context(sass_copy_c_string(OPAQUE(source)));
  struct Sass_Context *context = sass_data_context_get_context(data);
  struct Sass_Options *options = sass_context_get_options(context);
  sass_option_set_output_style(options, OPAQUE(style));
  sass_option_set_is_indented_syntax_src(options, OPAQUE(is_indented));
  int status = sass_compile_data_context(data);
  puts(status ? sass_context_get_error_text(context)
              : sass_context_get_output_string(context));
  sass_delete_data_context(data);
  return status;
}

int main(void) {
  int failed =
      compile("nav\n  ul\n    margin: 1px + 2\n", SASS_STYLE_NESTED, 1);
  for (int style = SASS_STYLE_NESTED; style <= SASS_STYLE_COMPRESSED; ++style)
    failed |= compile(sheet, style, 0);
  return failed || !compile("a { width: 1px + 1s; }", SASS_STYLE_NESTED, 0);
}
