/* The middle of some measurements. */
#ifndef SM_BASE_MEDIAN_H
#define SM_BASE_MEDIAN_H

#include <stdint.h>

/* Sorts them, of which there is at least one. Of two in the middle, it gives the lower. */
int64_t sm_median(int64_t *values, int count);

/* Sorts them too, and gives the mean of all but the highest third, as noise only adds to a time. */
double sm_trimmed_mean(int64_t *values, int count);

#endif
