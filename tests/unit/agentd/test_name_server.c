#include <arpa/inet.h>
#include <arpa/nameser.h>

#include "agentd/toolhost/network_names.h"
#include "tests/unit/unit.h"

typedef struct {
    int code;
    struct in_addr address; /* 0 without an answer */
} Answer;

/* `labels` has a space between them, so that one may hold a dot. */
static void add_query(Buf *query, const char *labels, char type) {
    buf_add(query, "\x12\x34\1\0\0\1\0\0\0\0\0\0", NS_HFIXEDSZ);
    while (*labels) {
        char size = (char)strcspn(labels, " ");
        buf_add(query, &size, 1);
        buf_add(query, labels, (size_t)size);
        labels += size + (labels[(size_t)size] == ' ');
    }
    buf_add(query, (char[]){0, 0, type, 0, ns_c_in}, 1 + NS_QFIXEDSZ);
}

static Answer ask(StandIns *stand_ins, const char *labels, char type) {
    AUTO_BUF query = {0};
    add_query(&query, labels, type);
    uint8_t reply[DNS_MESSAGE_MAX];
    size_t length = stand_ins_answer(stand_ins, (uint8_t *)query.data, query.length, reply);
    Answer answer = {.code = reply[3] & 0xf};
    if (length > query.length)
        memcpy(&answer.address, reply + length - sizeof answer.address, sizeof answer.address);
    return answer;
}

static void each_kind_of_name_has_its_answer(void **state) {
    static const struct {
        const char *labels;
        char type;
        int code;
        const char *address;
    } cases[] = {
        {"db test", ns_t_a, ns_r_noerror, "198.18.0.1"},
        {"other test", ns_t_a, ns_r_noerror, "198.18.0.2"},
        {"DB Test", ns_t_a, ns_r_noerror, "198.18.0.1"},
        {"db test", ns_t_aaaa, ns_r_noerror, "0.0.0.0"},
        {"db test", ns_t_txt, ns_r_noerror, "0.0.0.0"},
        {"localhost", ns_t_a, ns_r_noerror, "127.0.0.1"},
        {"app localhost", ns_t_a, ns_r_noerror, "127.0.0.1"},
        {"db.test", ns_t_a, ns_r_nxdomain, "0.0.0.0"},
        {"db:80 test", ns_t_a, ns_r_nxdomain, "0.0.0.0"},
        {"db\r\nhost test", ns_t_a, ns_r_nxdomain, "0.0.0.0"},
        {"10 0 0 1", ns_t_a, ns_r_nxdomain, "0.0.0.0"},
        {"", ns_t_a, ns_r_nxdomain, "0.0.0.0"},
    };
    StandIns stand_ins = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Answer answer = ask(&stand_ins, cases[i].labels, cases[i].type);
        assert_int_equal(answer.code, cases[i].code);
        assert_string_equal(inet_ntoa(answer.address), cases[i].address);
    }
    stand_ins_clear(&stand_ins);
}

static void an_address_leads_to_its_own_name_or_to_none(void **state) {
    static struct in_addr given[3 * STAND_INS_KEPT];
    StandIns stand_ins = {0};
    for (size_t i = 0; i < COUNT(given); i++) {
        AUTO(char) labels = xformat("h%zu test", i);
        given[i] = ask(&stand_ins, labels, ns_t_a).address;
    }
    for (size_t i = 0; i < COUNT(given); i++) {
        AUTO(char) name = xformat("h%zu.test", i);
        if (i < COUNT(given) - STAND_INS_KEPT)
            assert_null(stand_ins_name(&stand_ins, given[i]));
        else
            assert_string_equal(stand_ins_name(&stand_ins, given[i]), name);
    }
    assert_int_equal(json_object_size(stand_ins.slots.table), STAND_INS_KEPT);
    stand_ins_clear(&stand_ins);
    ask(&stand_ins, "only test", ns_t_a);
    assert_null(stand_ins_name(&stand_ins, (struct in_addr){0}));
    stand_ins_clear(&stand_ins);
}

static void a_query_that_is_cut_short_gets_no_address(void **state) {
    AUTO_BUF query = {0};
    add_query(&query, "db test", ns_t_a);
    StandIns stand_ins = {0};
    uint8_t reply[DNS_MESSAGE_MAX];
    for (size_t length = 0; length < query.length; length++)
        assert_int_equal(stand_ins_answer(&stand_ins, (uint8_t *)query.data, length, reply),
                         length < NS_HFIXEDSZ ? 0 : NS_HFIXEDSZ);
    assert_int_equal(stand_ins.given, 0);
}

UNIT_MAIN(TEST(each_kind_of_name_has_its_answer), TEST(an_address_leads_to_its_own_name_or_to_none),
          TEST(a_query_that_is_cut_short_gets_no_address))
