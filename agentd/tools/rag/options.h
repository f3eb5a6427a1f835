/* The options of the `rag` toolset, as swarmctl/agentfile/rag.c writes them. */
#pragma once

#include "agentd/toolbox/own_options.h"
#include "agentd/tools/rag/chunk.h"

typedef struct {
    char *path, *pattern;
} DocumentRoot;

/* All that the tool host needs to know of one strategy. */
typedef struct {
    char *type, *family, *recipe, *project;
    LIST_OF(DocumentRoot) docs;
    bool respect_vcs;
    json_t *outer_ignores;
    Chunking chunking;
    int64_t limit, vector_dimensions;
    double threshold, k1, b;
    char *similarity_metric;
    bool whole;
} IndexOptions;
extern const RowTable index_options_table;

/* One way to search. */
typedef struct {
    IndexOptions index;
    Model *model, *chat_model;
    char *prompt;
    int64_t batch_size, concurrency;
} Strategy;

typedef enum { FUSION_RRF, FUSION_WEIGHTED, FUSION_MAX } FusionKind;

typedef struct {
    FusionKind strategy;
    int64_t k;
    json_t *weights;
} Fusion;

typedef struct {
    int64_t top_k;
    double threshold;
    char *criteria;
} RerankOptions;

typedef struct {
    int64_t limit;
    json_t *deduplicate;
    bool include_score;
    Fusion fusion;
    RerankOptions reranking;
} ResultOptions;

typedef struct {
    char *name, *description, *instruction;
} SearchToolOptions;

typedef struct {
    char *name;
    SearchToolOptions tool;
    LIST_OF(Strategy) strategies; /* never empty */
    ResultOptions results;
    Model *reranker;
} RagOptions;
extern const RowTable rag_options_table;
