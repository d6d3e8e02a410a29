/* Lays out a .safetensors file, and writes its header. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text/json.h"
#include "base/text/strbuf.h"
#include "formats/tensor/crc.h"
#include "formats/tensor/safetensors.h"

bool sm_safetensors_takes_name(const char *name)
{
    json_t *text = json_string(name); /* NULL unless it is UTF-8 */
    bool valid = text != NULL;
    json_decref(text);
    return valid && strcmp(name, SM_KEY_METADATA) != 0;
}

const char *sm_safetensors_quote(sm_arena *arena, const char *name)
{
    json_t *value = json_string(name);
    sm_bytes text = sm_json_text(arena, value);
    json_decref(value);
    return text.data;
}

static void print_key(sm_strbuf *header, const char *key)
{
    bool first = header->data[header->size - 1] == '{';
    sm_strbuf_print(header, "%s%s:", first ? "" : ",", sm_safetensors_quote(header->arena, key));
}

static void print_note(sm_strbuf *header, const char *key, const char *text)
{
    if (!text)
        return;
    print_key(header, key);
    sm_strbuf_print(header, "%s", sm_safetensors_quote(header->arena, text));
}

static void print_results_metadata(sm_strbuf *header, const sm_safetensors_metadata *notes)
{
    sm_strbuf_print(header, "{\"" SM_KEY_METADATA "\":{");
    print_note(header, notes->marks_results ? SM_KEY_RESULTS : SM_KEY_WRITTEN, "results");
    print_note(header, SM_KEY_PROGRAM, notes->program);
    sm_strbuf_print(header, "}");
}

static void print_checkpoint_metadata(sm_strbuf *header, const sm_tensor_writer *writer)
{
    sm_strbuf_print(header, SM_CHECKPOINT_OPENING "00000000\",\"" SM_KEY_STEP "\":\"%" PRId64 "\"",
                    writer->notes->step);
    print_note(header, SM_KEY_PROGRAM, writer->notes->program);
    print_note(header, SM_KEY_DATA, writer->notes->data);
    print_note(header, SM_KEY_SEARCH, writer->notes->search);
    print_note(header, SM_KEY_INFINITIES, writer->notes->infinities);
    print_note(header, SM_KEY_FINISHED, writer->notes->finished);
    for (int i = 0; i < writer->count; i++) {
        const sm_output_tensor *m = &writer->members[i];
        print_key(header, sm_format(header->arena, SM_KEY_CRC_OF "%s", m->name));
        sm_strbuf_print(header, "\"%08" PRIx32 "\"",
                        sm_crc_of_shares(writer->crc_shares[i], sm_shape_bytes(&m->shape)));
    }
    sm_strbuf_print(header, "}");
}

static void print_entry(sm_strbuf *header, const sm_output_tensor *m, int64_t start)
{
    const char *dtype = sm_safetensors_dtype(m->shape.type);
    print_key(header, m->name);
    sm_strbuf_print(header, "{\"dtype\":\"%s\",\"shape\":[",
                    dtype ? dtype : sm_type_name(m->shape.type));
    for (int d = 0; d < m->shape.rank; d++)
        sm_strbuf_print(header, "%s%" PRId64, d ? "," : "", m->shape.dim[d]);
    sm_strbuf_print(header, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", start,
                    start + sm_shape_bytes(&m->shape));
}

static void write_header_crc(const sm_strbuf *header)
{
    size_t start = strlen(SM_CHECKPOINT_OPENING), rest = start + SM_CRC_DIGITS;
    uint32_t crc = (uint32_t)crc32_z(0, (const Bytef *)header->data + rest, header->size - rest);
    memcpy(header->data + start, sm_format(header->arena, "%08" PRIx32, crc), SM_CRC_DIGITS);
}

/* The file's JSON header. Its length does not depend on the CRCs, so offsets are known before
 * them. */
static sm_bytes header_of(const sm_tensor_writer *writer)
{
    sm_strbuf header = {.arena = writer->arena};
    if (writer->notes->step)
        print_checkpoint_metadata(&header, writer);
    else if (writer->notes->marks_results || writer->notes->holds_results)
        print_results_metadata(&header, writer->notes);
    else
        sm_strbuf_print(&header, "{");
    int64_t start = 0;
    for (const sm_output_tensor *m = writer->members; m < writer->members + writer->count; m++) {
        print_entry(&header, m, start);
        start += sm_shape_bytes(&m->shape);
    }
    sm_strbuf_print(&header, "}");
    while ((SM_SAFETENSORS_PREFIX + header.size) % SM_MAX_ELEMENT_SIZE)
        sm_strbuf_print(&header, " ");
    if (writer->notes->step)
        write_header_crc(&header);
    return (sm_bytes){header.data, header.size};
}

static void write_frame(sm_tensor_writer *writer, int member)
{
    if (member > 0)
        return;
    sm_bytes header = header_of(writer);
    int64_t length = (int64_t)header.size;
    sm_tensor_write_bytes(writer, 0, (sm_bytes){(const char *)&length, sizeof length});
    sm_tensor_write_bytes(writer, SM_SAFETENSORS_PREFIX, header);
}

/* The format allows no gaps, so wider elements go first. That aligns each tensor for readers that
 * map the file. */
static int widest_first(const void *a, const void *b)
{
    const sm_output_tensor *x = a, *y = b;
    int wider = sm_type_size(y->shape.type) - sm_type_size(x->shape.type);
    return wider ? wider : x->source - y->source;
}

sm_tensor_writer sm_safetensors_writer(sm_arena *arena, const sm_output_tensor *members, int count,
                                       sm_safetensors_metadata notes)
{
    sm_tensor_writer writer = sm_tensor_writer_start(arena, members, count);
    writer.write_frame = write_frame;
    writer.notes = SM_COPY(arena, &notes, 1);
    writer.crc_shares = notes.step ? SM_NEW(arena, uint32_t, count) : NULL;
    qsort(writer.members, (size_t)count, sizeof *members, widest_first);
    writer.data_end = SM_SAFETENSORS_PREFIX + (int64_t)header_of(&writer).size;
    for (sm_output_tensor *m = writer.members; m < writer.members + count; m++) {
        m->offset = m->data_offset = writer.data_end;
        writer.data_end += sm_shape_bytes(&m->shape);
    }
    return writer;
}
