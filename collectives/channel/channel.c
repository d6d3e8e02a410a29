/* Takes channels through their rounds. */
#include <limits.h>

#include "collectives/channel/local_work.h"
#include "collectives/world/wiring.h"

int64_t sm_channel_staging_bytes(const sm_channel *channel)
{
    return channel->staging_bytes;
}

static bool is_finished(const sm_channel *channel)
{
    return channel->finished == channel->rounds.count;
}

static int next_number(const sm_channel *channel)
{
    bool more = channel->started < channel->rounds.count;
    return more ? channel->rounds.at[channel->started].number : INT_MAX;
}

/* A round's number is the tag of its messages, so it must not overtake the round of that number in
 * an older channel. Older channels have started all their rounds below `limit`. */
static bool start_round(sm_channel *channel, int limit)
{
    if (next_number(channel) >= limit)
        return false;
    const sm_round *round = &channel->rounds.at[channel->started++];
    channel->early_done = 0;
    sm_messages_start(round->messages, channel->staging);
    sm_stream_send(round->stream);
    return true;
}

/* Without workers, does only one item of early work in each call, so that peers need not wait for
 * all of it. */
static bool advance_round(sm_channel *channel, const sm_workers *workers)
{
    const sm_round *round = &channel->rounds.at[channel->finished];
    bool moved = sm_stream_send(round->stream);
    if (channel->early_done < round->early.count) {
        const int count = workers ? round->early.count - channel->early_done : 1;
        sm_do_local_work(&round->early.at[channel->early_done], count, workers);
        channel->early_done += count;
        moved = true;
    }
    moved |= sm_stream_receive(round->stream);
    moved |= sm_messages_advance(round->messages);
    if (channel->early_done < round->early.count || !sm_stream_is_done(round->stream) ||
        !sm_messages_are_done(round->messages))
        return moved;
    sm_do_local_work(round->late.at, round->late.count, workers);
    channel->finished++;
    return true;
}

static bool advance(sm_channel *channel, int limit, const sm_workers *workers)
{
    bool moved = channel->started > channel->finished && advance_round(channel, workers);
    if (channel->started == channel->finished)
        moved |= start_round(channel, limit);
    return moved;
}

/* Does what can be done without waiting for the pending channels, oldest first, and stops early if
 * that finishes `wanted`. Returns whether anything was done. */
static bool advance_until(sm_progress *progress, const sm_channel *wanted,
                          const sm_workers *workers)
{
    bool moved = false;
    int limit = INT_MAX;
    for (sm_channel **link = &progress->pending; *link;) {
        sm_channel *channel = *link;
        moved |= advance(channel, limit, workers);
        if (is_finished(channel)) {
            *link = channel->next;
            progress->pending_on_network -= channel->crosses_network;
        } else {
            limit = (int)sm_min(limit, next_number(channel));
            link = &channel->next;
        }
        /* Simulated rounds block, which is safe for the oldest channel only. */
        if (SM_SIMULATED || (channel == wanted && is_finished(channel)))
            break;
    }
    progress->moves += moved;
    return moved;
}

static bool advance_all(sm_progress *progress)
{
    return advance_until(progress, NULL, NULL);
}

void sm_channel_start(sm_channel *channel, void *staging)
{
    sm_progress *progress = &channel->world->progress;
    if (channel->rounds.count == 0)
        return;
    sm_progress_lock(progress);
    channel->staging = staging;
    channel->started = channel->finished = 0;
    for (int i = 0; i < channel->staged.count; i++)
        channel->staged.at[i]->view.data = channel->staging + channel->staged.at[i]->offset;
    for (int i = 0; i < channel->rounds.count; i++)
        sm_stream_queue(channel->rounds.at[i].stream);

    int limit = INT_MAX;
    sm_channel **last = &progress->pending;
    for (; *last; last = &(*last)->next)
        limit = (int)sm_min(limit, next_number(*last));
    *last = channel;
    progress->advance = advance_all;
    channel->next = NULL;
    progress->pending_on_network += channel->crosses_network;
    if (start_round(channel, limit))
        while (sm_stream_send(channel->rounds.at->stream))
            continue;
    sm_progress_unlock(progress);
}

void sm_channel_wait(sm_channel *channel)
{
    sm_channel_wait_with(channel, NULL);
}

void sm_channel_wait_with(sm_channel *channel, const sm_workers *workers)
{
    sm_progress *progress = &channel->world->progress;
    sm_progress_lock(progress);
    sm_wait wait = {.label = channel->label};
    while (!is_finished(channel))
        sm_progress_end_turn(progress, channel->world->all, &wait,
                             advance_until(progress, channel, workers));
    sm_progress_unlock(progress);
}
