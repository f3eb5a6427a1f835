/* The judge and the classifier. No address here is ever connected to. */
#include "tests/unit/unit.h"

#include "lib/net/address.h"
#include "lib/spec/egress_policy.h"
#include "lib/spec/rows.h"

static void policy_clear(EgressPolicy *policy) {
    rows_clear(&egress_policy_table, policy);
}
#define AUTO_POLICY __attribute__((cleanup(policy_clear))) EgressPolicy

/* A word that starts with "!" reaches private addresses. */
static void add_rules(EgressRules *rules, const char *words) {
    AUTO(char) copy = xstrdup(words);
    for (char *rest = copy, *word; (word = strsep(&rest, " ")) && *word;) {
        EgressRule *rule = LIST_ADD(*rules);
        assert_ok(egress_rule_parse(word + (*word == '!'), rule));
        rule->reaches_private = *word == '!';
    }
}

static Destination destination_of(const char *text) {
    Destination destination;
    assert_ok(destination_parse(text, 443, &destination));
    return destination;
}

static EgressVerdict judge(const EgressPolicy *policy, const char *text) {
    Destination destination = destination_of(text);
    return egress_policy_judge(policy, &destination);
}

static void a_rule_has_one_spelling(void **state) {
    static const char *const cases[][2] = {
        {"Docs.TEST.", "docs.test"},
        {"*.A.test.:0443", "*.a.test:443"},
        {"127.1:80", "127.0.0.1:80"},
        {"0x7f000001", "127.0.0.1"},
        {"2130706433", "127.0.0.1"},
        {"012.0.0.1.", "10.0.0.1"},
        {"[::FFFF:10.0.0.1]:1", "10.0.0.1:1"},
        {"FD00:0::01", "fd00::1"},
        {"[fd00::1]", "fd00::1"},
        {"[0::1]:65535", "[::1]:65535"},
        {"10.0.0.0/8", "10.0.0.0/8"},
        {"_srv.xn--bcher-kva.test", "_srv.xn--bcher-kva.test"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        EgressRule rule;
        assert_ok(egress_rule_parse(cases[i][0], &rule));
        AUTO(char) text = egress_rule_text(&rule);
        free(rule.host);
        assert_string_equal(text, cases[i][1]);
    }
}

static void a_url_gives_its_destination(void **state) {
    static const char *const cases[][2] = {{"https://me@BÜCHER.test./x", "xn--bcher-kva.test:443"},
                                           {"http://[FD00::1]", "[fd00::1]:80"},
                                           {"http://a_b.test:81", "a_b.test:81"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Destination destination;
        assert_ok(destination_of_url(cases[i][0], &destination));
        assert_string_equal(destination_text(&destination).text, cases[i][1]);
    }
    assert_fails(destination_of_url("https://\xFF/", &(Destination){0}), "no URL");
}

static void a_bad_rule_names_its_fault(void **state) {
    static const char *const cases[][2] = {
        {"https://a.test", "a URL"},
        {"a.test/x", "no path"},
        {"10.0.0.0/33", "a range"},
        {"10.0.0.0/8:80", "no port"},
        {"*", "`public`"},
        {"a.*.test", "wildcard"},
        {".a.test", "wildcard"},
        {"*.10.0.0.1", "covers names"},
        {"a.test:0", "port"},
        {"a.test:65536", "port"},
        {"a.test:", "port"},
        {"a.test:1-9", "port"},
        {"a..test", "each part"},
        {"a.test..", "each part"},
        {"bücher.test", "xn--"},
        {"me@a.test", "only letters"},
        {"a.test b.test", "only letters"},
        {"1.2.3.256", "no IPv4"},
        {"[fd00::1", "IPv6"},
        {"[a.test]:1", "IPv6"},
        {"fe80::1%eth0", "IPv6"},
        {"", "1 to 253"},
        {":80", "1 to 253"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(egress_rule_parse(cases[i][0], &(EgressRule){0}), cases[i][1]);
}

static void destinations_are_judged_as_the_table_says(void **state) {
    static const struct {
        const char *flags, *allow, *deny, *destination;
        EgressVerdict verdict;
    } cases[] = {
        {"", "", "", "a.test", EGRESS_UNLISTED},
        {"", "", "", "pypi.org", EGRESS_UNLISTED},
        {"public", "", "", "a.test:22", EGRESS_PUBLIC},
        {"public", "", "", "44.128.0.1", EGRESS_PUBLIC},
        {"public", "", "", "localhost", EGRESS_UNLISTED},
        {"public", "", "", "a.localhost", EGRESS_UNLISTED},
        {"public", "", "", "169.254.169.254:80", EGRESS_UNLISTED},
        {"public", "", "", "0", EGRESS_UNLISTED},
        {"public", "", "", "[64:ff9b::10.0.0.1]", EGRESS_UNLISTED},
        {"public", "", "", "44.128.9.9", EGRESS_UNLISTED}, /* the host's own */
        {"public", "", "a.test", "A.test.", EGRESS_DENIED},
        {"public", "", "a.test", "b.a.test", EGRESS_PUBLIC},
        {"public", "", "a.test:22", "a.test", EGRESS_PUBLIC},
        {"packages", "", "", "pypi.org", EGRESS_ANY},
        {"packages", "", "", "pypi.org:22", EGRESS_UNLISTED},
        {"packages", "", "", "a.pypi.org", EGRESS_UNLISTED},
        {"packages", "", "*.org", "pypi.org", EGRESS_DENIED},
        {"", "*.a.test", "", "c.b.a.test", EGRESS_PUBLIC},
        {"", "*.a.test", "", "a.test", EGRESS_UNLISTED},
        {"", "*.a.test", "", "ba.test", EGRESS_UNLISTED},
        {"", "a.test:5432", "", "a.test", EGRESS_UNLISTED},
        {"", "*.test !a.test *.test", "", "a.test", EGRESS_ANY},
        {"", "!a.test", "*.test", "a.test", EGRESS_DENIED},
        {"", "!localhost:80", "", "[::1]:80", EGRESS_ANY},
        {"", "!localhost:80", "", "127.0.0.2:80", EGRESS_UNLISTED},
        {"", "!localhost:80", "127.0.0.0/8", "localhost:80", EGRESS_DENIED},
        {"", "!10.0.0.0/8", "", "10.1.2.3", EGRESS_ANY},
        {"", "!10.0.0.0/8", "10.1.0.0/16", "[::ffff:a01:203]", EGRESS_DENIED},
        {"", "10.0.0.1", "", "10.0.0.1", EGRESS_UNLISTED},
        {"asks", "", "", "a.test", EGRESS_ASK},
        {"asks", "", "", "10.0.0.1", EGRESS_UNLISTED},
        {"asks", "", "a.test", "a.test", EGRESS_DENIED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_POLICY policy = {.allows_public = text_is(cases[i].flags, "public"),
                              .allows_packages = text_is(cases[i].flags, "packages"),
                              .asks = text_is(cases[i].flags, "asks")};
        add_rules(&policy.allow, cases[i].allow);
        add_rules(&policy.deny, cases[i].deny);
        text_list_add(&policy.host_addresses, "44.128.9.9");
        if (judge(&policy, cases[i].destination) != cases[i].verdict)
            fail_msg("case %zu, %s, is %d", i, cases[i].destination, judge(&policy, cases[i].destination));
    }
}

static void an_address_is_judged_again(void **state) {
    AUTO_POLICY policy = {0};
    add_rules(&policy.deny, "10.9.0.0/16 44.128.0.7:22");
    text_list_add(&policy.host_addresses, "44.128.9.9");
    assert_true(egress_policy_admits(&policy, EGRESS_PUBLIC, "44.128.0.7", 443));
    assert_true(egress_policy_admits(&policy, EGRESS_ANY, "10.0.0.1", 443));
    assert_false(egress_policy_admits(&policy, EGRESS_PUBLIC, "44.128.0.7", 22));
    assert_false(egress_policy_admits(&policy, EGRESS_PUBLIC, "10.0.0.1", 443));
    assert_false(egress_policy_admits(&policy, EGRESS_PUBLIC, "::ffff:44.128.9.9", 443));
    assert_false(egress_policy_admits(&policy, EGRESS_ANY, "10.9.0.1", 443));
    assert_false(egress_policy_admits(&policy, EGRESS_ASK, "44.128.0.7", 443));
}

static void a_toolsets_own_url_is_open_to_it_alone(void **state) {
    AUTO_POLICY policy = {0};
    add_rules(&policy.toolset_hosts, "!a.test:443 b.test:443 !c.test:443");
    add_rules(&policy.deny, "c.test");
    assert_int_equal(judge(&policy, "a.test"), EGRESS_UNLISTED);
    assert_int_equal(egress_policy_judge_given(&policy, &(Destination){"a.test", 443}), EGRESS_ANY);
    assert_int_equal(egress_policy_judge_given(&policy, &(Destination){"b.test", 443}), EGRESS_PUBLIC);
    assert_int_equal(egress_policy_judge_given(&policy, &(Destination){"c.test", 443}), EGRESS_DENIED);
}

/* Few hosts, so that rules and destinations often meet. The caller frees the text. */
static char *random_entry(uint64_t *seed, bool is_rule) {
    static const char *const hosts[] = {"a.test",   "b.a.test",   "ba.test",   "pypi.org",
                                        "public",   "localhost",  "127.0.0.1", "[::1]",
                                        "10.0.0.1", "44.128.0.1", "[fd00::1]"};
    static const char *const wide[] = {"*.a.test",   "*.test",      "*.test:80",
                                       "10.0.0.0/8", "10.0.0.0/24", "0.0.0.0/0"};
    static const char *const ports[] = {"", ":80", ":5432"};
    if (is_rule && !random_below(seed, 3))
        return xstrdup(wide[random_below(seed, COUNT(wide))]);
    const char *host = hosts[random_below(seed, COUNT(hosts))];
    return xformat("%s%s", host, ports[random_below(seed, COUNT(ports))]);
}

static void add_random_rules(uint64_t *seed, EgressRules *rules, size_t count) {
    while (count--) {
        AUTO(char) entry = random_entry(seed, true);
        add_rules(rules, entry);
        rules->items[rules->count - 1].reaches_private = *entry != '*' && random_below(seed, 2);
    }
}

static void check_verdict(const EgressPolicy *policy, const Destination *to, EgressVerdict verdict) {
    const EgressRule *listed = egress_rules_find(&policy->allow, to);
    assert_int_equal(verdict == EGRESS_DENIED, egress_rules_find(&policy->deny, to) != NULL);
    if (verdict == EGRESS_ANY)
        assert_true((listed && listed->reaches_private) || text_is(to->host, "pypi.org"));
    if (verdict == EGRESS_PUBLIC)
        assert_true(listed || policy->allows_public);
    if (verdict == EGRESS_PUBLIC || verdict == EGRESS_ASK)
        assert_true(destination_is_address(to) ? address_is_public(to->host) : !destination_is_loopback(to));
}

static void any_policy_keeps_its_promises(void **state) {
    uint64_t seed = 18;
    size_t seen[EGRESS_ANY + 1] = {0};
    for (int round = 0; round < 5000; round++) {
        AUTO_POLICY policy = {
            .allows_public = round % 3 == 0, .allows_packages = round % 3 < 2, .asks = round % 2};
        add_random_rules(&seed, &policy.allow, random_below(&seed, 4));
        add_random_rules(&seed, &policy.deny, random_below(&seed, 2));
        AUTO(char) text = random_entry(&seed, false);
        Destination to = destination_of(text);
        EgressVerdict verdict = egress_policy_judge(&policy, &to);
        seen[verdict]++;
        check_verdict(&policy, &to, verdict);

        AUTO(json_t) json = rows_write(&egress_policy_table, &policy);
        AUTO_POLICY stored = {0};
        assert_ok(rows_read(&egress_policy_table, json, &stored));
        assert_int_equal(egress_policy_judge(&stored, &to), verdict);

        EACH_OF(policy.allow, rule)
            if (egress_rules_include(&policy.deny, rule) && egress_rule_covers(rule, &to))
                assert_int_equal(verdict, EGRESS_DENIED);

        AUTO(char) suggested = xformat("!%s", egress_allow_entry(&to).text);
        assert_string_not_equal(suggested, "!public");
        add_rules(&policy.allow, suggested);
        assert_int_equal(egress_policy_judge(&policy, &to), verdict == EGRESS_DENIED ? verdict : EGRESS_ANY);
    }
    for (size_t i = 0; i < COUNT(seen); i++)
        assert_true(seen[i] > 100);
}

static void every_spelling_of_an_address_is_classed_alike(void **state) {
    static const unsigned starts[] = {0, 10, 44, 100, 127, 169, 172, 192, 198, 203, 224, 255};
    uint64_t seed = 7;
    for (int round = 0; round < 5000; round++) {
        unsigned a = starts[random_below(&seed, COUNT(starts))],
                 rest = (unsigned)random_below(&seed, 1 << 24);
        unsigned b = rest >> 16, whole = a << 24 | rest;
        AUTO(char) plain = xformat("%u.%u.%u.%u", a, b, rest >> 8 & 255, rest & 255);
        bool is_public = address_is_public(plain);
        if (a == 0 || a == 10 || a == 127 || a >= 224 || (a == 172 && b >> 4 == 1) ||
            (a == 192 && b == 168) || (a == 169 && b == 254) || (a == 100 && b >> 6 == 1))
            assert_false(is_public);
        assert_true(is_public || a != 44);
        char *spellings[] = {
            xformat("%u", whole),          xformat("0x%X", whole),
            xformat("0%o.%u", a, rest),    xformat("::ffff:%s", plain),
            xformat("64:ff9b::%s", plain), xformat("2002:%x:%x::1", whole >> 16, whole & 0xffff)};
        for (size_t i = 0; i < COUNT(spellings); i++) {
            assert_int_equal(judge(&(EgressPolicy){.allows_public = true}, spellings[i]),
                             is_public ? EGRESS_PUBLIC : EGRESS_UNLISTED);
            free(spellings[i]);
        }
        AUTO(char) range = xformat("%s/%zu", plain, random_below(&seed, 33));
        assert_true(address_is_within(plain, range) && (is_public || !address_range_is_public(range)));
    }
}

UNIT_MAIN(TEST(a_rule_has_one_spelling), TEST(a_url_gives_its_destination), TEST(a_bad_rule_names_its_fault),
          TEST(destinations_are_judged_as_the_table_says), TEST(an_address_is_judged_again),
          TEST(a_toolsets_own_url_is_open_to_it_alone), TEST(any_policy_keeps_its_promises),
          TEST(every_spelling_of_an_address_is_classed_alike))
