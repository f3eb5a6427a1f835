#include "agentd/egress/turns.h"

enum { ENTRIES_PER_TURN = 4 };

static void run_some(void *user) {
    Turns *turns = user;
    Turn *turn;
    for (int count = 0; count < ENTRIES_PER_TURN && (turn = TAILQ_FIRST(&turns->waiting)); count++) {
        turn_clear(turn);
        turn->callback(turn->user);
    }
    if (!TAILQ_EMPTY(&turns->waiting))
        timer_set(&turns->timer, 0, run_some, turns);
}

void turn_wait(Turns *turns, Turn *turn, Callback *callback, void *user) {
    if (turn->turns)
        return;
    if (TAILQ_EMPTY(&turns->waiting)) {
        TAILQ_INIT(&turns->waiting);
        timer_set(&turns->timer, 0, run_some, turns);
    }
    *turn = (Turn){.turns = turns, .callback = callback, .user = user};
    TAILQ_INSERT_TAIL(&turns->waiting, turn, link);
}

void turn_clear(Turn *turn) {
    Turns *turns = MOVE(turn->turns);
    if (!turns)
        return;
    TAILQ_REMOVE(&turns->waiting, turn, link);
    if (TAILQ_EMPTY(&turns->waiting))
        timer_clear(&turns->timer);
}
