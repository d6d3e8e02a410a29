/* Binary protobuf messages, unpacked into an arena. */
#ifndef SM_BASE_PROTOBUF_H
#define SM_BASE_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>

#include "base/file.h"

enum { SM_PROTOBUF_MAX_DEPTH = 100 };

/* Unpacks a message, which lives as long as the arena. Bytes that are cut off, of a wrong wire type
 * or nested too deep are refused with their offset and field. The error names no file: wrap it. */
sm_status sm_protobuf_unpack(sm_arena *arena, const ProtobufCMessageDescriptor *descriptor,
                             sm_bytes bytes, void **out, sm_error *err);

#endif
