/* Cycles and depth in the graph of who may call whom. */
#include "swarmctl/agentfile/loader.h"

/* The longest path without a repeat has no quick answer among agents that call one another. It is searched
 * for within this many steps; after that, the limit is the number of agents in their group, which no such
 * path exceeds. */
enum { SEARCH_STEPS = 2000000 };

typedef struct Vertex Vertex;

typedef struct {
    Vertex *to;
    const json_t *written;
} Edge;

struct Vertex {
    const char *name;
    const json_t *agent;
    Edge *edges;
    size_t edge_count;
    unsigned order, low; /* Tarjan's */
    Vertex *below, *group, *came_from;
    bool on_path;
    const Edge *exit; /* out of its group, to the longest path */
    int64_t longest;
    Vertex *cycle; /* the group of a cycle that it reaches */
    bool reported;
};

typedef struct {
    Loader *loader;
    Vertex *vertices, *stack;
    size_t count;
    unsigned visited;
    int64_t steps;
} Graph;

static int64_t exit_length(const Vertex *vertex) {
    return vertex->exit ? vertex->exit->to->longest + 1 : 0;
}

static void search(Graph *graph, Vertex *at, int64_t length, int64_t bound, int64_t *best) {
    *best = MAX(*best, length + exit_length(at));
    at->on_path = true;
    for (size_t i = 0; i < at->edge_count && *best < bound && graph->steps-- > 0; i++)
        if (at->edges[i].to->group == at->group && !at->edges[i].to->on_path)
            search(graph, at->edges[i].to, length + 1, bound, best);
    at->on_path = false;
}

/* Takes a group of agents that all reach one another off the stack. Whatever else they reach is measured. */
static void measure_group(Graph *graph, Vertex *root) {
    Vertex *top = graph->stack, *rest = root->below;
    graph->stack = rest;
    int64_t size = 0, longest_exit = 0;
    for (Vertex *member = top; member != rest; member = member->below, size++)
        member->group = root;
    for (Vertex *member = top; member != rest; member = member->below) {
        member->cycle = size > 1 ? root : NULL;
        for (const Edge *edge = member->edges; edge < member->edges + member->edge_count; edge++) {
            member->cycle = member->cycle ?: edge->to->cycle;
            if (edge->to->group != root && edge->to->longest >= exit_length(member))
                member->exit = edge;
        }
        longest_exit = MAX(longest_exit, exit_length(member));
    }
    int64_t bound = size - 1 + longest_exit;
    for (Vertex *member = top; member != rest; member = member->below) {
        search(graph, member, 0, bound, &member->longest);
        if (graph->steps <= 0)
            member->longest = bound;
    }
}

static void visit(Graph *graph, Vertex *vertex) {
    vertex->order = vertex->low = ++graph->visited;
    vertex->below = graph->stack;
    graph->stack = vertex;
    for (size_t i = 0; i < vertex->edge_count; i++) {
        Vertex *next = vertex->edges[i].to;
        if (!next->order)
            visit(graph, next);
        if (!next->group)
            vertex->low = MIN(vertex->low, next->low);
    }
    if (vertex->low == vertex->order)
        measure_group(graph, vertex);
}

static void add_way_to(Buf *path, const Vertex *vertex) {
    if (vertex->came_from)
        add_way_to(path, vertex->came_from);
    buf_printf(path, "%s -> ", vertex->name);
}

/* Writes the shortest cycle through a group's root, and returns the link that closes it. */
static const json_t *trace_cycle(const Graph *graph, Vertex *root, Buf *path) {
    AUTO_BUF queue = {0};
    buf_add(&queue, &root, sizeof root);
    for (size_t head = 0;; head++) {
        Vertex *at = ((Vertex **)queue.data)[head];
        for (const Edge *edge = at->edges; edge < at->edges + at->edge_count; edge++) {
            if (edge->to == root) {
                add_way_to(path, at);
                buf_puts(path, root->name);
                return edge->written;
            }
            if (edge->to->group == root && !edge->to->came_from) {
                edge->to->came_from = at;
                buf_add(&queue, &edge->to, sizeof edge->to);
            }
        }
    }
}

static void report_cycle(const Graph *graph, Vertex *root, const json_t *limit) {
    if (root->reported)
        return;
    root->reported = true;
    AUTO_BUF path = {0};
    const json_t *link = trace_cycle(graph, root, &path);
    Problem *problem = report_value(graph->loader, limit ? PROBLEM_ERROR : PROBLEM_WARNING, link,
                                    "these agents form a cycle: %s", path.data);
    if (limit)
        problem_hint(problem, "remove a link, or the max_depth on line %u",
                     origin_of(graph->loader, limit).key.line);
    else
        problem_hint(problem, "a run may go round it until its depth limit refuses a handoff");
}

static void report_depth(const Graph *graph, Vertex *start, const json_t *limit) {
    int64_t allowed = json_integer_value(limit), depth = 0;
    AUTO_BUF path = {0};
    const json_t *first_too_deep = NULL;
    Vertex *at = start;
    for (; at->exit; at = at->exit->to) {
        buf_printf(&path, "%s -> ", at->name);
        at->reported = true;
        if (depth++ == allowed)
            first_too_deep = at->exit->written;
    }
    problem_hint(report_value(graph->loader, PROBLEM_ERROR, first_too_deep,
                              "a path of %lld handoffs is past the max_depth of %lld: %s%s", (long long)depth,
                              (long long)allowed, buf_text(&path), at->name),
                 "shorten it, or raise max_depth on line %u", origin_of(graph->loader, limit).key.line);
}

static void build_graph(Graph *graph) {
    AUTO(json_t) places = json_object();
    EACH_MEMBER(graph->loader->agents, name, agent) {
        json_object_set_new(places, name, json_integer((json_int_t)graph->count));
        graph->vertices[graph->count++] = (Vertex){.name = name, .agent = agent};
    }
    for (Vertex *vertex = graph->vertices; vertex < graph->vertices + graph->count; vertex++) {
        Buf edges = {0};
        for (const char *const *key = link_keys; *key; key++)
            EACH_ITEM(jget(vertex->agent, "url") ? NULL : jget(vertex->agent, *key), link)
                buf_add(&edges, &(Edge){&graph->vertices[jint(places, json_string_value(link))], link},
                        sizeof(Edge));
        vertex->edge_count = edges.length / sizeof(Edge);
        vertex->edges = (Edge *)buf_take(&edges);
    }
}

int64_t graph_check(Loader *loader) {
    Graph graph = {loader, xalloc(json_object_size(loader->agents) * sizeof(Vertex)), .steps = SEARCH_STEPS};
    build_graph(&graph);
    Vertex *end = graph.vertices + graph.count;
    int64_t longest = 0;
    for (Vertex *vertex = graph.vertices; vertex < end; vertex++) {
        if (!vertex->order)
            visit(&graph, vertex);
        longest = MAX(longest, vertex->longest);
    }
    for (Vertex *vertex = graph.vertices; vertex < end; vertex++) {
        const json_t *limit = jget(jget(vertex->agent, "limits"), "max_depth")
                                  ?: jget(jget(loader->file, "limits"), "max_depth");
        if (limit && vertex->cycle)
            report_cycle(&graph, vertex->cycle, limit);
        else if (limit && vertex->longest > json_integer_value(limit) && !vertex->reported)
            report_depth(&graph, vertex, limit);
    }
    for (Vertex *vertex = graph.vertices; vertex < end; vertex++)
        if (vertex->cycle)
            report_cycle(&graph, vertex->cycle, NULL);
    for (Vertex *vertex = graph.vertices; vertex < end; vertex++)
        free(vertex->edges);
    free(graph.vertices);
    return longest;
}
