#include "agentd/tools/rag/options.h"

#include <math.h>

static OPTIONS_TABLE(root_table, DocumentRoot,
                     ROW_TEXT(DocumentRoot, path, "A file or folder.", .required = true),
                     ROW_TEXT(DocumentRoot, pattern, "A glob for the files below it."));

static OPTIONS_TABLE(chunking_table, Chunking, ROW_INT(Chunking, size, "In characters."),
                     ROW_INT(Chunking, overlap, "In characters."),
                     ROW_FLAG(Chunking, respect_word_boundaries, "Cuts fall between words."),
                     ROW_FLAG(Chunking, code_aware, "Cuts fall between declarations."));

OPTIONS_TABLE(index_options_table, IndexOptions,
              ROW_TEXT(IndexOptions, type, "bm25, chunked-embeddings or semantic-embeddings.",
                       .required = true),
              ROW_TEXT(IndexOptions, family, "The first part of the file's name.", .required = true),
              ROW_TEXT(IndexOptions, recipe, "The second. A new recipe replaces the others of its family.",
                       .required = true),
              ROW_TEXT(IndexOptions, project, "The folder that paths are shown from."),
              ROW_LIST(IndexOptions, docs, root_table, "Where the documents are."),
              ROW_FLAG(IndexOptions, respect_vcs, "Leaves out what git ignores."),
              ROW_JSON(IndexOptions, outer_ignores, "See walk_folder().", .check = rows_check_text_object),
              ROW_STRUCT(IndexOptions, chunking, chunking_table, "How documents are cut up."),
              ROW_INT(IndexOptions, limit, "The most hits."),
              ROW_INT(IndexOptions, vector_dimensions, "The size of an embedding; 0 for any."),
              ROW_REAL(IndexOptions, threshold, "The lowest score of a hit.", .fallback = -INFINITY,
                       .min = -INFINITY),
              ROW_REAL(IndexOptions, k1, "For BM25."), ROW_REAL(IndexOptions, b, "For BM25."),
              ROW_TEXT(IndexOptions, similarity_metric, "cosine_similarity or euclidean."),
              ROW_FLAG(IndexOptions, whole, "A hit is its whole document."));

static Error *strategy_finish(void *self) {
    const Strategy *strategy = self;
    if (text_is(strategy->index.type, "bm25") || strategy->model)
        return NULL;
    return error_new(ERR_INVALID, "needs a model");
}

static const RowTable strategy_table = {
    "Strategy", sizeof(Strategy),
    ROWS(ROW_STRUCT(Strategy, index, index_options_table, "Its index.", .required = true),
         ROW_SHARED(Strategy, model, model_table, "Gives embeddings; absent for bm25."),
         ROW_SHARED(Strategy, chat_model, model_table, "Describes each chunk, for semantic-embeddings."),
         ROW_TEXT(Strategy, prompt, "What that model is asked."),
         ROW_INT(Strategy, batch_size, "Chunks in one request.", .fallback = 1, .min = 1, .max = 2048),
         ROW_INT(Strategy, concurrency, "Requests at once.", .fallback = 1, .min = 1, .max = 32)),
    .skips_unknown = true, .finish = strategy_finish};

static Error *check_weights(const json_t *weights) {
    bool fits = json_is_object(weights);
    EACH_MEMBER(weights, type, weight)
        fits = fits && json_is_number(weight);
    return fits ? NULL : error_new(ERR_INVALID, "must be an object of numbers");
}

static const char *const fusion_kinds[] = {"rrf", "weighted", "max", NULL};

static OPTIONS_TABLE(fusion_table, Fusion,
                     ROW_CHOICE(Fusion, strategy, fusion_kinds, "How scores are joined."),
                     ROW_INT(Fusion, k, "For rrf.", .fallback = 60),
                     ROW_JSON(Fusion, weights, "For weighted, by a strategy's type.",
                              .check = check_weights));

static OPTIONS_TABLE(rerank_table, RerankOptions,
                     ROW_INT(RerankOptions, top_k, "How many hits are scored; 0 for all."),
                     ROW_REAL(RerankOptions, threshold, "The lowest score that is kept.", .fallback = 0.5,
                              .min = -INFINITY),
                     ROW_TEXT(RerankOptions, criteria, "What makes a hit good."));

static OPTIONS_TABLE(result_table, ResultOptions,
                     ROW_INT(ResultOptions, limit, "The most hits shown; 0 for the default."),
                     ROW_JSON(ResultOptions, deduplicate, "Only false keeps the same text from two files.",
                              .check = rows_check_flag),
                     ROW_FLAG(ResultOptions, include_score, "Shows each hit's score."),
                     ROW_STRUCT(ResultOptions, fusion, fusion_table, "For several strategies."),
                     ROW_STRUCT(ResultOptions, reranking, rerank_table, "For the reranker."));

static OPTIONS_TABLE(tool_table, SearchToolOptions,
                     ROW_TEXT(SearchToolOptions, name, "Default: the collection's."),
                     ROW_TEXT(SearchToolOptions, description, "What the model is told of the tool."),
                     ROW_TEXT(SearchToolOptions, instruction, "For the system prompt."));

static Error *check_not_empty(const json_t *list) {
    return json_array_size(list) ? NULL : error_new(ERR_INVALID, "must be a list of at least one");
}

OPTIONS_TABLE(rag_options_table, RagOptions,
              ROW_TEXT(RagOptions, name, "The collection's.", .required = true),
              ROW_STRUCT(RagOptions, tool, tool_table, "The search tool."),
              ROW_LIST(RagOptions, strategies, strategy_table, "The ways to search.", .required = true,
                       .check = check_not_empty),
              ROW_STRUCT(RagOptions, results, result_table, "What a search gives."),
              ROW_SHARED(RagOptions, reranker, model_table, "The model that scores the hits again."));
