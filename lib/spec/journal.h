/* What both programs know of an agent's journal. */
#pragma once

#define JOURNAL_FILE "journal.db"
#define JOURNAL_SET_ASIDE "damaged.db"
/* The code of an error that says so. */
#define JOURNAL_DAMAGED "journal_damaged"
#define JOURNAL_DAMAGED_REMEDY "swarmctl restore --replace BACKUP, or swarmctl restart --new-journal AGENT"
