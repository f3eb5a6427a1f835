#include "swarmctl/cli/verb.h"

int main(int argc, char **argv) {
    return swarmctl_main(argc, argv);
}
