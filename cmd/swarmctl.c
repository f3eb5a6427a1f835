#include "swarmctl/cli/main.h"

int main(int argc, char **argv) {
    return swarmctl_main(argc, argv);
}
