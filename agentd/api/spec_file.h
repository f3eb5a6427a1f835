/* Where the spec is kept between starts. */
#pragma once

#include "agentd/launch/launch.h"
#include "lib/spec/spec.h"

typedef struct SpecFile SpecFile;

/* Reads and checks the latest spec. The caller frees `*file` and releases `*spec`. */
MUST_USE Error *spec_file_open(const Launch *launch, SpecFile **file, Spec **spec);
/* Accepts NULL. */
void spec_file_free(SpecFile *file);
DEFINE_AUTO(SpecFile, spec_file_free)
/* It is small and rare enough to write from the loop. */
MUST_USE Error *spec_file_write(const SpecFile *file, const Spec *spec);
