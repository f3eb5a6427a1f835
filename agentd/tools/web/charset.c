#include "agentd/tools/web/charset.h"

#include <uniconv.h>

#include "agentd/toolhost/toolhost.h"
#include "lib/base/file.h"

enum { HEAD_BYTES = 16 * 1024, LABEL_BYTES = 40 };

/* The value after `key` in the first `length` bytes of `text`, or NULL. The caller frees it. */
static char *label_after(const char *text, size_t length, const char *key) {
    AUTO(char) part = xstrndup(text, length);
    const char *label = strcasestr(part, key);
    if (!label)
        return NULL;
    label += strlen(key);
    label += strspn(label, "= \"'");
    size_t size = strcspn(label, "\"'; ,?/>\t\r\n");
    return size && size < LABEL_BYTES ? xstrndup(label, size) : NULL;
}

static char *label_in_markup(const char *head, const char *type) {
    char *label = text_after(head, "<?xml") ? label_after(head, strcspn(head, ">"), "encoding") : NULL;
    bool is_html = !*type || strcasestr(type, "html");
    for (const char *tag = head; is_html && !label && (tag = strcasestr(tag, "<meta"));
         tag += strcspn(tag, ">"))
        label = label_after(tag, strcspn(tag, ">"), "charset=");
    if (label && strncasecmp(label, "UTF-16", strlen("UTF-16")) == 0) /* we have just read it as bytes */
        free(MOVE(label));
    return label;
}

/* As a browser judges it: by a byte order mark, then the header, then the page's own tag. */
static char *label_of(const Buf *body, const char *type) {
    AUTO(char) head = xstrndup(buf_text(body), MIN(body->length, HEAD_BYTES));
    if (text_after(head, "\uFEFF"))
        return xstrdup("UTF-8");
    if (text_after(head, "\xFF\xFE") || text_after(head, "\xFE\xFF"))
        return xstrdup("UTF-16");
    return label_after(type, strlen(type), "charset=") ?: label_in_markup(head, type) ?: xstrdup("UTF-8");
}

/* On the web, many labels stand for a larger set than they do for iconv, and some are unknown to it. */
static const char *iconv_name(const char *label) {
    static const struct {
        const char *name, *labels;
    } sets[] = {
        {"CP1252", " iso-8859-1 iso8859-1 iso_8859-1 latin1 us-ascii ascii x-cp1252 "},
        {"CP1254", " iso-8859-9 latin5 "},
        {"CP874", " tis-620 iso-8859-11 windows-874 "},
        {"CP932", " shift_jis shift-jis sjis x-sjis ms_kanji "},
        {"EUC-JP-MS", " euc-jp x-euc-jp "},
        {"GB18030", " gb2312 gb_2312-80 gbk x-gbk chinese "},
        {"CP949", " euc-kr ks_c_5601-1987 ksc5601 windows-949 korean "},
        {"BIG5", " x-x-big5 cn-big5 "},
        {"ISO-8859-8", " iso-8859-8-i "},
        {"MAC-CYRILLIC", " x-mac-cyrillic "},
        {"MACINTOSH", " x-mac-roman "},
    };
    AUTO(char) word = xformat(" %s ", label);
    for (size_t i = 0; i < COUNT(sets); i++)
        if (strcasestr(sets[i].labels, word))
            return sets[i].name;
    return label;
}

/* In the tool host, since iconv loads code to read hostile bytes. A label that names no character set, such
 * as "binary", counts as none. */
static Error *decode(const json_t *params, json_t **result) {
    AUTO_BUF body = {0};
    Error *err = fd_read_all(STDIN_FILENO, "the reply", (size_t)jint(params, "bytes"), &body);
    if (err)
        return err;
    size_t length = 0;
    AUTO(char) text = (char *)u8_conv_from_encoding(iconv_name(jstr(params, "label")), iconveh_question_mark,
                                                    buf_text(&body), body.length, NULL, NULL, &length);
    *result = text ? json_textn(text, length) : json_textn(buf_text(&body), body.length);
    return NULL;
}

static const HostMethod decode_method = {"web.decode", decode};
TABLE_ROW(host_methods, decode_method);

Op *charset_decode_start(const Buf *body, const char *type, Then then) {
    AUTO(char) label = label_of(body, type);
    if (!body->length || strcasecmp(label, "UTF-8") == 0)
        return op_return(NULL, json_textn(buf_text(body), body->length), then);
    AUTO(json_t) params =
        json_pack("{s:o, s:I}", "label", json_text(label), "bytes", (json_int_t)body->length);
    return toolhost_feed_start(decode_method.name, params, body->data, body->length, then);
}
