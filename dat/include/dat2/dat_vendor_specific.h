/* DAT reserves this file for vendors' definitions. */
#ifndef _DAT_VENDOR_SPECIFIC_H_
#define _DAT_VENDOR_SPECIFIC_H_

/* The release of udapl that these headers came with. OFA dapl's headers define none of these. */
#define UDAPL_VERSION "0.3.0"
#define UDAPL_VERSION_MAJOR 0
#define UDAPL_VERSION_MINOR 3
#define UDAPL_VERSION_PATCH 0

#endif
