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

#define DATA_DIR "/agentd"
#define SOCKET_DIR DATA_DIR "/socket" /* in a tool host */

/* Only the daemon can enter it. */
#define PRIVATE_DIR DATA_DIR "/private"
#define SPEC_NAME "spec.json"
#define SPEC_PATH PRIVATE_DIR "/" SPEC_NAME
#define STATE_DIR PRIVATE_DIR "/state"
#define FRONT_DIR PRIVATE_DIR "/front"                 /* in the entry agent */
#define DAEMON_TMP_VARIABLE "SQLITE_TMPDIR=" STATE_DIR /* as /tmp is read-only */
#define RECORD_PATH PRIVATE_DIR "/record/traffic.jsonl"
#define LOOPBACK_DIR PRIVATE_DIR "/loopback"
/* Formats: a port's socket, and a tool host's folder and socket. */
#define LOOPBACK_SOCKET LOOPBACK_DIR "/%d"
#define TOOL_HOST_DIR_PREFIX PRIVATE_DIR "/socket-"
#define TOOL_HOST_DIR TOOL_HOST_DIR_PREFIX "%s"
#define SOCKET_NAME "/tool-host"

/* Volumes, beside those of storage.h. The second is a format, for a tool host's id. */
#define PART_LOOPBACK "loopback"
#define PART_SOCKET "%s-socket"
