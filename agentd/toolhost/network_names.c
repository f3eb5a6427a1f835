#include "agentd/toolhost/network_names.h"

#include <arpa/nameser.h>
#include <limits.h>
#include <strings.h>

/* 198.18.0.0/15 is set aside for benchmarks, so no real host has one of these. */
#define FIRST_ADDRESS 0xc6120001U
enum { ADDRESS_COUNT = 15 * STAND_INS_KEPT, TTL_S = 60 };
enum {
    IS_REPLY = 0x80,
    OPCODE = 0x78,
    IS_AUTHORITATIVE = 0x04,
    WANTS_RECURSION = 0x01,
    HAS_RECURSION = 0x80
};
enum { AT_FLAGS = 2, AT_CODE = 3, AT_QUESTIONS = 5, AT_ANSWERS = 7 }; /* of a count, its low byte */

typedef struct StandIn {
    char *name;
    uint32_t address; /* in the host's byte order */
} StandIn;

void stand_ins_clear(StandIns *stand_ins) {
    for (size_t i = 0; i < MIN(stand_ins->given, STAND_INS_KEPT); i++)
        free(stand_ins->ring[i].name);
    free(stand_ins->ring);
    map_clear(&stand_ins->slots);
    *stand_ins = (StandIns){0};
}

/* A forgotten name's address is given out again only much later, so a program that kept it is refused
 * rather than sent to another host. */
static uint32_t address_for(StandIns *stand_ins, const char *name) {
    StandIn *slot = map_get(&stand_ins->slots, name);
    if (slot)
        return slot->address;
    stand_ins->ring = stand_ins->ring ?: xalloc(STAND_INS_KEPT * sizeof *slot);
    slot = &stand_ins->ring[stand_ins->given % STAND_INS_KEPT];
    if (slot->name)
        map_remove(&stand_ins->slots, slot->name);
    free(slot->name);
    *slot = (StandIn){xstrdup(name), FIRST_ADDRESS + (uint32_t)(stand_ins->given++ % ADDRESS_COUNT)};
    map_put(&stand_ins->slots, name, slot);
    return slot->address;
}

const char *stand_ins_name(const StandIns *stand_ins, struct in_addr address) {
    uint32_t number = ntohl(address.s_addr);
    const StandIn *slot =
        stand_ins->ring ? &stand_ins->ring[(number - FIRST_ADDRESS) % STAND_INS_KEPT] : NULL;
    return slot && slot->address == number ? slot->name : NULL;
}

typedef struct {
    char name[NS_MAXCDNAME + 1];
    bool is_plain; /* no label holds what would read as the end of a label or of the name */
    unsigned type, class;
    size_t end;
} Question;

/* The first question has no earlier name to point to, so its own is never compressed. */
static bool read_question(const uint8_t *query, size_t length, Question *question) {
    size_t at = NS_HFIXEDSZ, written = 0;
    *question = (Question){.is_plain = true};
    while (at < length && query[at]) {
        size_t size = query[at++];
        if (size > NS_MAXLABEL || size > length - at || written + size + 1 >= NS_MAXCDNAME)
            return false;
        char *label = memcpy(question->name + written, query + at, size);
        question->is_plain &= strcspn(label, ".:") == size;
        label[size] = '.';
        written += size + 1;
        at += size;
    }
    question->end = at + 1 + NS_QFIXEDSZ;
    if (query[AT_QUESTIONS - 1] || query[AT_QUESTIONS] != 1 || question->end > length)
        return false;
    const uint8_t *fixed = query + at + 1;
    NS_GET16(question->type, fixed);
    NS_GET16(question->class, fixed);
    return true;
}

static bool is_own_name(const Destination *host) {
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own);
    return destination_is_loopback(host) || !strcasecmp(host->host, own);
}

static size_t add_address(uint8_t *reply, const Question *question, const void *address, size_t size) {
    uint8_t *at = reply + question->end;
    reply[AT_ANSWERS] = 1;
    NS_PUT16(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ, at); /* the question's name */
    NS_PUT16(question->type, at);
    NS_PUT16(ns_c_in, at);
    NS_PUT32(TTL_S, at);
    NS_PUT16(size, at);
    memcpy(at, address, size);
    return (size_t)(at - reply) + size;
}

static size_t add_answer(StandIns *stand_ins, const Question *question, uint8_t *reply) {
    Destination host;
    AUTO(Error) invalid = destination_parse(question->name, 0, &host);
    if (invalid || !question->is_plain || destination_is_address(&host)) {
        reply[AT_CODE] |= ns_r_nxdomain;
    } else if (question->class == ns_c_in && question->type == ns_t_a) {
        uint32_t address = htonl(is_own_name(&host) ? INADDR_LOOPBACK : address_for(stand_ins, host.host));
        return add_address(reply, question, &address, sizeof address);
    }
    return question->end;
}

size_t stand_ins_answer(StandIns *stand_ins, const uint8_t *query, size_t length,
                        uint8_t reply[DNS_MESSAGE_MAX]) {
    if (length < NS_HFIXEDSZ || query[AT_FLAGS] & IS_REPLY)
        return 0;
    memset(reply, 0, NS_HFIXEDSZ);
    memcpy(reply, query, NS_INT16SZ);
    reply[AT_FLAGS] = IS_REPLY | IS_AUTHORITATIVE | (query[AT_FLAGS] & (OPCODE | WANTS_RECURSION));
    reply[AT_CODE] = HAS_RECURSION;
    Question question;
    if (query[AT_FLAGS] & OPCODE || !read_question(query, length, &question)) {
        reply[AT_CODE] |= query[AT_FLAGS] & OPCODE ? ns_r_notimpl : ns_r_formerr;
        return NS_HFIXEDSZ;
    }
    reply[AT_QUESTIONS] = 1;
    memcpy(reply + NS_HFIXEDSZ, query + NS_HFIXEDSZ, question.end - NS_HFIXEDSZ);
    return add_answer(stand_ins, &question, reply);
}
