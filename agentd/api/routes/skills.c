/* GET /skills */
#include "agentd/api/route.h"
#include "lib/spec/rows.h"

static Op *list_start(Request *request, Then then) {
    json_t *skills = rows_write_key(&spec_table, request_spec(request), "skill_list") ?: json_array();
    return op_return(NULL, json_pack("{s:o}", "skills", skills), then);
}

static const Route skills_route = {"GET", "/skills", ALLOW_USER, .start = list_start};
TABLE_ROW(routes, skills_route);
