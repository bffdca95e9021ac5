/* What the registry and a provider library ask of each other. */
#ifndef _DAT_REGISTRY_H_
#define _DAT_REGISTRY_H_

#include <dat2/udat_redirection.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A provider library exports these two. The registry calls init before the first open of a dat.conf entry,
 * with that entry's parameters, and fini after its last close. Neither may open or close an adapter. */
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO* info, const char* parameters);
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO* info);
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"

/* Makes a table the provider for an entry; init calls it with the info it was given. The table must last
 * until it is removed. Returns DAT_PROVIDER_ALREADY_REGISTERED the second time. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* provider, const DAT_PROVIDER_INFO* info);

/* Withdraws the table; fini calls it. Returns DAT_PROVIDER_IN_USE while an adapter is open. */
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* provider, const DAT_PROVIDER_INFO* info);

/* Turns a provider's adapter pointer into the consumer's handle, or the reverse. It takes no lock. It works
 * from when the provider's open function returns until its close function succeeds. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE known, DAT_IA_HANDLE* other);

typedef enum dat_ha_relationship {
  DAT_HA_FALSE,
  DAT_HA_TRUE,
  DAT_HA_UNKNOWN,
  DAT_HA_CONFLICTING,
  DAT_HA_EXTENSION_BASE
} DAT_HA_RELATIONSHIP;

/* Tells whether two adapters are paths of one highly available adapter. Their providers are asked only
 * through open adapters: if neither is open the answer is DAT_HA_UNKNOWN. Returns DAT_PROVIDER_NOT_FOUND
 * for an unknown name. */
DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first_name, DAT_NAME_PTR second_name,
                                          DAT_HA_RELATIONSHIP* relationship);

#ifdef __cplusplus
}
#endif

#endif
