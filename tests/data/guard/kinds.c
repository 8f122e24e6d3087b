// Each callee is too large for the heuristic, and is called by the function of its name with `use_`.
volatile int port;
#define BODY { port = 1; port = 2; port = 3; port = 4; port = 5; port = 6; port = 7; port = 8; }
#define HIDDEN __attribute__((visibility("hidden")))
void exported(void) BODY
HIDDEN void hidden(void) BODY
HIDDEN void in_ram(void) BODY
HIDDEN void for_handler(void) BODY
void use_exported(void) { exported(); }
void use_hidden(void) { hidden(); }
void use_in_ram(void) { in_ram(); }
__attribute__((interrupt)) void use_for_handler(void) { for_handler(); }
