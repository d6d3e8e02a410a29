/* Reads TensorFlow's GraphDefs and SavedModels. */
#ifndef SM_FORMATS_TENSORFLOW_READER_H
#define SM_FORMATS_TENSORFLOW_READER_H

#include "formats/options.h"

typedef enum { SM_TF_BINARY_GRAPH, SM_TF_TEXT_GRAPH, SM_TF_SAVED_MODEL } sm_tf_form;

/* Checkpoints and a SavedModel's variables are sought beside `file`. They become inputs that have
 * a `stored` tensor, after the ones that are fed. */
sm_status sm_tf_read(sm_arena *arena, const char *file, sm_tf_form form, sm_bytes content,
                     const sm_read_options *options, sm_graph **out, sm_error *err);

#endif
