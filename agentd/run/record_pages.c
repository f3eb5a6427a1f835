#include "agentd/run/record_pages.h"

enum { PAGE_RECORDS = 64 };

const Record *run_record_at(const Run *run, size_t index) {
    return index < run->state.record_count ? run->records.items[index] : NULL;
}

typedef struct {
    Op op;
    Run *run;
    RecordQuery query; /* `from` moves on with each page; `indexes` is a copy */
    RunPage own_page;
    RecordVisit *visit;
} Reading;

static void reading_clear(void *self) {
    Reading *reading = self;
    free((uint32_t *)reading->query.indexes);
    records_clear(&reading->own_page.records);
    run_release(reading->run);
}

static Reading *reading_new(Run *run, const RecordQuery *query, Then then) {
    static const OpType type = {.size = sizeof(Reading), .clear = reading_clear};
    Reading *reading = op_new(&type, then);
    reading->run = run_keep(run);
    reading->query = *query;
    reading->query.end = query->end ? MIN(query->end, run->state.record_count) : run->synced;
    size_t size = query->index_count * sizeof *query->indexes;
    if (query->indexes)
        reading->query.indexes = memcpy(xalloc(size), query->indexes, size);
    return reading;
}

static int compare_indexes(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static bool matches(const RecordQuery *query, const Record *record) {
    uint32_t index = (uint32_t)record->index;
    return (!query->types || query->types & RECORD_BIT(record->type)) &&
           (!query->indexes ||
            bsearch(&index, query->indexes, query->index_count, sizeof index, compare_indexes));
}

Op *run_page_start(Run *run, const RecordQuery *query, RunPage *out, Then then) {
    Reading *reading = reading_new(run, query, then);
    records_clear(&out->records);
    for (out->next = query->from; out->next < reading->query.end && out->records.count < PAGE_RECORDS;
         out->next++)
        if (matches(query, run_record_at(run, out->next)))
            records_add(&out->records, run_record_at(run, out->next));
    out->is_last = out->next >= reading->query.end;
    op_finish(&reading->op, NULL, NULL);
    return &reading->op;
}

static void page_read(Error *err, json_t *nothing, void *self) {
    Reading *walk = self;
    bool goes_on = !err;
    EACH_RECORD(&walk->own_page.records, record)
        goes_on = goes_on && !op_stopped(&walk->op) && walk->visit(record, walk->op.then.user);
    walk->query.from = walk->own_page.next;
    if (goes_on && !walk->own_page.is_last && !op_stopped(&walk->op))
        run_page_start(walk->run, &walk->query, &walk->own_page, THEN(walk, page_read));
    else
        op_finish(&walk->op, err, NULL);
}

Op *run_walk_start(Run *run, const RecordQuery *query, RecordVisit *visit, Then then) {
    Reading *walk = reading_new(run, query, then);
    walk->visit = visit;
    run_page_start(run, &walk->query, &walk->own_page, THEN(walk, page_read));
    return &walk->op;
}
