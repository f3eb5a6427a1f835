#include "swarmctl/swarm/changes.h"

#include "swarmctl/swarm/view.h"

VIEW_TABLE(package_table, struct AddedPackage, ROW_TEXT(struct AddedPackage, dir, ""));
VIEW_TABLE(added_table, AddedAgent, ROW_STRUCT(AddedAgent, package, package_table, ""));
VIEW_TABLE(changes_table, Changes, ROW_MAP(Changes, added, added_table, ""), ROW_TEXTS(Changes, removed, ""),
           ROW_TEXT_MAP(Changes, models, ""));

Changes changes_read(const json_t *json) {
    Changes changes = {0};
    error_free(rows_read(&changes_table, json, &changes));
    return changes;
}

void changes_clear(Changes *changes) {
    rows_clear(&changes_table, changes);
}

char *changes_describe(const json_t *json) {
    AUTO_CHANGES changes = changes_read(json);
    AUTO_TEXTS parts = {0};
    EACH_OF(changes.added, agent)
        *LIST_ADD(parts) = xformat("added %s", agent->name);
    EACH_OF(changes.removed, name)
        *LIST_ADD(parts) = xformat("removed %s", *name);
    EACH_OF(changes.models, model)
        *LIST_ADD(parts) = xformat("%s uses %s", model->name, model->text);
    return text_list_join(&parts);
}
