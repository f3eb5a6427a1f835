/* What has been set on a running agent, beyond its spec: schedules, and the choice of model. */
#pragma once

#include "agentd/store/store.h"

typedef struct {
    const char *id;
    const json_t *definition;
    int64_t last_tick; /* that ran, or when the schedule began, in Unix seconds */
} StoredSchedule;
typedef void StoredScheduleVisit(const StoredSchedule *schedule, void *user);

/* Adds or replaces it. */
void store_schedule_save(Store *store, const StoredSchedule *schedule);
void store_schedule_remove(Store *store, const char *id);
/* Visits them in the order in which they were last saved. */
Op *store_schedules_load_start(Store *store, StoredScheduleVisit *visit, Then then);
/* Ends after every such load that was started before it, even while the disk is full. */
Op *store_schedules_wait_start(Store *store, Then then);

/* NULL is no choice. */
void store_model_choice_save(Store *store, const json_t *choice);
/* Gives what was saved last. */
Op *store_model_choice_load_start(Store *store, Then then);
