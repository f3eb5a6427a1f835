/* `usage FILE PROGRAM ARGS…` runs the program, and writes its CPU time in ms and its peak memory in MB to
 * FILE. Python cannot measure that itself: its child's peak starts at Python's own size. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double ms(struct timeval time) {
    return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    pid_t child = fork();
    if (!child) {
        execv(argv[2], argv + 2);
        _exit(127);
    }
    int status = 0;
    struct rusage used;
    FILE *out = wait4(child, &status, 0, &used) < 0 ? NULL : fopen(argv[1], "w");
    if (!out)
        return 126;
    fprintf(out, "%f %f\n", ms(used.ru_utime) + ms(used.ru_stime), (double)used.ru_maxrss * 1024 / 1e6);
    return fclose(out) || !WIFEXITED(status) ? 126 : WEXITSTATUS(status);
}
