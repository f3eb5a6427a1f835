/* Where things are in a container. */
#pragma once

#define ROOT_USER "0:0"
/* In the range that systemd leaves to nobody, and that a rootless engine maps. */
#define DAEMON_USER "65529:65529"

/* agentd with all that it needs: part of our image, and a read-only volume in any other. */
#define PROGRAM_DIR "/agentd-program"
#define LOADER_PATH PROGRAM_DIR "/agentd" /* ld.so, after which the process is named */
#define AGENTD_PATH PROGRAM_DIR "/agentd.elf"
#define BUSYBOX_PATH PROGRAM_DIR "/busybox"
#define CA_PATH PROGRAM_DIR "/ca-certificates.crt"

/* A volume with the others mounted below it, so that one upload gives each its owner. */
#define DATA_DIR "/agentd"
#define HOME_DIR DATA_DIR "/home"
#define WORKSPACE_DIR DATA_DIR "/workspace"
#define TMP_DIR DATA_DIR "/tmp"
#define SOCKET_DIR DATA_DIR "/socket" /* in a sidecar */

/* Only the daemon can enter it. */
#define PRIVATE_DIR DATA_DIR "/private"
#define SPEC_PATH PRIVATE_DIR "/spec.json"
#define STATE_DIR PRIVATE_DIR "/state"
#define RECORD_PATH PRIVATE_DIR "/record/traffic.jsonl"
#define LOOPBACK_DIR PRIVATE_DIR "/loopback"
/* Formats: a port's socket, and a sidecar's folder and socket. */
#define LOOPBACK_SOCKET LOOPBACK_DIR "/%d"
#define SIDECAR_DIR PRIVATE_DIR "/sidecar-%s"
#define SOCKET_NAME "/tool-host"

/* As an upload to DATA_DIR names one of these. */
#define IN_DATA_DIR(path) (&(path)[sizeof DATA_DIR])
