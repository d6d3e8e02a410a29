/* Shorthands for tests of shardmill.h. Builders keep their failures, so these check nothing. */
#ifndef SM_TESTS_SUPPORT_API_H
#define SM_TESTS_SUPPORT_API_H

#include "api/shardmill.h"
#include "tests/support/fixture.h"

#define assert_succeeds(call) api_check(call, SM_SUCCESS, NULL, __FILE__, __LINE__)
#define assert_fails(call, status, part) api_check(call, status, part, __FILE__, __LINE__)
#define assert_wrong(call, part) assert_fails(call, SM_ERR_INPUT, part)

void api_check(sm_status_t got, sm_status_t expected, const char *part, const char *file, int line);

/* The arguments `operands` and `operand_count`. */
#define VALUES(...) (sm_value_t[]){__VA_ARGS__}, SM_COUNT(((sm_value_t[]){__VA_ARGS__}))

sm_builder_t *api_builder(void);
sm_value_t api_input(sm_builder_t *b, const char *name, const char *shape);
sm_value_t api_f32(sm_builder_t *b, float value);
sm_value_t api_s32(sm_builder_t *b, int32_t value);
sm_value_t api_op(sm_builder_t *b, const char *op, const char *attributes,
                  const sm_value_t *operands, int count);

/* These free what they are given. */
sm_program_t *api_finish(sm_builder_t *b);
sm_session_t *api_session(sm_program_t *program, const sm_plan_options_t *options,
                          MPI_Comm communicator);

/* These take whole f32 tensors of rank 2 or less, in rows of `width`, and use this rank's tiles. */
void api_write(sm_session_t *session, int input, const float *whole, int width);

/* Gives the number of elements in the primary tiles. */
int api_expect(sm_session_t *session, int output, const float *whole, int width);

#endif
