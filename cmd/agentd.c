#include "agentd/launch/launch.h"

int main(int argc, char **argv) {
    return agentd_main(argc, argv);
}
