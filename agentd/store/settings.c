#include "agentd/store/settings.h"

#include "agentd/store/internal.h"

void store_schedule_save(Store *store, const StoredSchedule *schedule) {
    db_queue_write(store->journal, "INSERT OR REPLACE INTO schedules VALUES (?, ?, ?)", "sji", schedule->id,
                   schedule->definition, schedule->last_tick);
}

void store_schedule_remove(Store *store, const char *id) {
    db_queue_write(store->journal, "DELETE FROM schedules WHERE id = ?", "s", id);
}

static json_t *decode_schedules(const json_t *rows, const Decoder *decoder) {
    EACH_ITEM(rows, row) {
        StoredSchedule schedule = {jstr(row, "id"), jget(row, "body"), jint(row, "last")};
        ((StoredScheduleVisit *)decoder->visit)(&schedule, decoder->target);
    }
    return NULL;
}

Op *store_schedules_load_start(Store *store, StoredScheduleVisit *visit, Then then) {
    return db_queue_query_start(store->journal, VISITOR(decode_schedules, visit, then), then,
                                "SELECT id, body AS body_json, last FROM schedules ORDER BY rowid", "");
}

Op *store_schedules_wait_start(Store *store, Then then) {
    return db_queue_query_start(store->journal, as_nothing, then, "SELECT 1", "");
}

void store_model_choice_save(Store *store, const json_t *choice) {
    db_queue_write(store->journal, "INSERT OR REPLACE INTO chosen_model VALUES (1, ?)", "j", choice);
}

Op *store_model_choice_load_start(Store *store, Then then) {
    return db_queue_query_start(store->journal, as_value, then,
                                "SELECT body AS choice_json FROM chosen_model", "");
}
