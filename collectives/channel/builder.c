/* Sorts pieces by how they travel: by local work within this rank, a stream to a rank on its host,
 * or messages to any other. */
#include "collectives/channel/builder.h"

#include "collectives/channel/round.h"
#include "collectives/world/wiring.h"

typedef struct {
    sm_peers on_host, remote;
    sm_local_works early, late;
    int *place; /* by rank: 1 + its index in `on_host` or `remote`, or 0 */
} draft;

struct sm_channel_builder {
    sm_arena *arena, *temporary;
    sm_world *world;
    sm_channel *channel;
    SM_LIST(draft *) drafts; /* by round; NULL for one in which this rank has no part */
};

sm_channel_builder *sm_channel_builder_create(sm_arena *arena, sm_arena *temporary, sm_world *world)
{
    sm_channel_builder builder = {arena, temporary, world, SM_NEW(arena, sm_channel, 1), {0}};
    return SM_COPY(temporary, &builder, 1);
}

static draft *draft_of(sm_channel_builder *b, int round)
{
    while (b->drafts.count <= round)
        SM_PUSH(b->temporary, b->drafts, NULL);
    draft **slot = &b->drafts.at[round];
    if (!*slot) {
        *slot = SM_NEW(b->temporary, draft, 1);
        (*slot)->place = SM_NEW(b->temporary, int, b->world->size);
    }
    return *slot;
}

static bool is_on_host(const sm_channel_builder *b, int rank)
{
    return b->world->host_of[rank] == b->world->host_of[b->world->rank];
}

static sm_peer *peer_of(sm_channel_builder *b, int round, int peer)
{
    draft *d = draft_of(b, round);
    sm_peers *list = is_on_host(b, peer) ? &d->on_host : &d->remote;
    if (d->place[peer] == 0) {
        SM_PUSH(b->temporary, *list, (sm_peer){.rank = peer});
        d->place[peer] = list->count;
    }
    return &list->at[d->place[peer] - 1];
}

const sm_view *sm_channel_builder_stage(sm_channel_builder *builder, sm_type type,
                                        const sm_box *box)
{
    sm_channel *channel = builder->channel;
    sm_staged *staged = SM_NEW(builder->arena, sm_staged, 1);
    staged->view = sm_view_dense(type, box, NULL);
    staged->offset =
        sm_staging_take(&channel->staging_bytes, sm_box_elements(box) * sm_type_size(type));
    SM_PUSH(builder->arena, channel->staged, staged);
    return &staged->view;
}

const sm_view *sm_channel_builder_crop(sm_channel_builder *builder, const sm_view *staged,
                                       const sm_box *box)
{
    int64_t start[SM_MAX_RANK];
    sm_box_first(box, start);
    sm_staged *part = SM_NEW(builder->arena, sm_staged, 1);
    part->view = sm_view_crop(staged, box);
    part->offset = ((const sm_staged *)staged)->offset + sm_view_offset(staged, start);
    SM_PUSH(builder->arena, builder->channel->staged, part);
    return &part->view;
}

static void add_outgoing(sm_channel_builder *b, int round, int peer, sm_peer_piece entry)
{
    sm_peer *other = peer_of(b, round, peer);
    SM_PUSH(b->arena, other->out, entry);
}

void sm_channel_builder_send(sm_channel_builder *builder, int round, int peer, const sm_view *view)
{
    add_outgoing(builder, round, peer, (sm_peer_piece){.piece = sm_piece_of(view)});
}

void sm_channel_builder_send_fold(sm_channel_builder *builder, int round, int peer,
                                  const sm_fold *fold)
{
    add_outgoing(builder, round, peer, (sm_peer_piece){fold->target, fold});
}

static void add_incoming(sm_channel_builder *b, int round, int peer, sm_peer_piece entry)
{
    sm_peer *other = peer_of(b, round, peer);
    SM_PUSH(b->arena, other->in, entry);
}

void sm_channel_builder_receive(sm_channel_builder *builder, int round, int peer,
                                const sm_view *view)
{
    add_incoming(builder, round, peer, (sm_peer_piece){.piece = sm_piece_of(view)});
}

static void add_local_work(sm_channel_builder *b, int round, bool late, sm_local_work work)
{
    draft *d = draft_of(b, round);
    sm_local_works *list = late ? &d->late : &d->early;
    SM_PUSH(b->arena, *list, work);
}

void sm_channel_builder_copy(sm_channel_builder *builder, int round, bool late, const sm_view *to,
                             const sm_view *from)
{
    add_local_work(builder, round, late, (sm_local_work){.to = to, .from = from});
}

static bool is_last_from_its_rank(const sm_fold *fold, int term)
{
    for (int i = term + 1; i < fold->count; i++)
        if (fold->terms[i].sender == fold->terms[term].sender)
            return false;
    return true;
}

/* If all terms are on this host, the fold runs chunk by chunk as they stream in. A ring shows one
 * piece at a time, so a rank's earlier terms are staged and only its last is read in place. */
void sm_channel_builder_fold(sm_channel_builder *builder, int round, const sm_fold *fold)
{
    int rank = builder->world->rank;
    bool all_local = true, all_on_host = true;
    for (int i = 0; i < fold->count; i++) {
        all_local &= fold->terms[i].sender == rank;
        all_on_host &= is_on_host(builder, fold->terms[i].sender);
    }
    for (int i = 0; i < fold->count; i++) {
        sm_fold_term *term = &fold->terms[i];
        if (term->sender == rank)
            continue;
        const sm_view *view = term->piece.view;
        term->streamed = all_on_host && is_last_from_its_rank(fold, i);
        if (!term->streamed)
            term->piece = sm_piece_of(sm_channel_builder_stage(builder, view->type, &view->box));
        add_incoming(builder, round, term->sender,
                     (sm_peer_piece){term->piece, term->streamed ? fold : NULL});
    }
    if (all_local || !all_on_host)
        add_local_work(builder, round, !all_local, (sm_local_work){.fold = fold});
}

sm_channel *sm_channel_builder_finish(sm_channel_builder *builder, const char *label,
                                      bool crosses_network)
{
    sm_arena *arena = builder->arena;
    sm_channel *channel = builder->channel;
    sm_world *world = channel->world = builder->world;
    channel->label = label;
    channel->crosses_network = crosses_network;
    for (int number = 0; number < builder->drafts.count; number++) {
        const draft *d = builder->drafts.at[number];
        if (!d)
            continue;
        sm_round round = {number, sm_stream_create(arena, world, d->on_host),
                          sm_messages_create(arena, world, d->remote, SM_TAG_FIRST_ROUND + number,
                                             &channel->staging_bytes),
                          d->early, d->late};
        SM_PUSH(arena, channel->rounds, round);
    }
    return channel;
}
