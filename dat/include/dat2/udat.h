/* uDAPL 2.0: the one header that a consumer needs. Link with -ldat2. */
#ifndef _UDAT_H_
#define _UDAT_H_

/* Every call returns DAT_SUCCESS or an error. Besides the errors named beside it, any call may return
 * DAT_INVALID_HANDLE (a null, freed or wrong-typed handle), DAT_INVALID_PARAMETER (the subtype counts the
 * argument), DAT_INSUFFICIENT_RESOURCES, or DAT_MODEL_NOT_SUPPORTED (this provider cannot do it). A pointer
 * to an output must not be NULL, unless its call says so. */

#include <dat2/dat.h>
#include <dat2/udat_vendor_specific.h>

#endif
