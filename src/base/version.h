/* The version of shardmill. */
#ifndef SM_BASE_VERSION_H
#define SM_BASE_VERSION_H

#define SM_VERSION "0.2.0"

#endif
