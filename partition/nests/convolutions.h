/* Convolutions that are no matrix product, because each result reads one plane of the input or very
 * few: depthwise ones, their gradients, and filters of images and signals. A nest computes them
 * with its lanes along the rows of those planes. */
#ifndef SM_PARTITION_NESTS_CONVOLUTIONS_H
#define SM_PARTITION_NESTS_CONVOLUTIONS_H

#include "partition/nests/factors.h"

bool sm_convolves_planes(const sm_node *node);

/* Whether its windows reach outside its input, or into holes of it. A nest cannot take those. */
bool sm_convolution_pads(const sm_node *node);

/* As sm_followed_factor. The reduced factors are the filter's input features and then its taps. */
int sm_convolution_factor(const sm_node *node, int operand, int dim);

/* Adds the reduced factors, and unrolls the taps or the positions, whichever are fewer. */
void sm_add_convolution_factors(const sm_node *node, sm_nest_factors *factors);

/* Moves the padding of such a convolution into a PAD, which is appended to the node's region. */
void sm_split_off_padding(sm_devices *devices, sm_graph *plan, sm_node *node);

#endif
