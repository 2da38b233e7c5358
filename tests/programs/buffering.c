// Says whether its standard output is line-buffered.
#include <stdio.h>
#include <stdio_ext.h>

int main(void) { puts(__flbf(stdout) ? "by line" : "not"); }
