/* uDAPL 1.2: the one header that a consumer needs. Link with -ldat. New programs should use <dat2/udat.h>;
 * one source file cannot include both. */
#ifndef _UDAT_H_
#define _UDAT_H_

#include <dat/dat.h>
#include <dat/udat_vendor_specific.h>

#endif
