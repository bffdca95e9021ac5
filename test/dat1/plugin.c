/* A consumer as a shared library, built once for each version of DAT. USE names its one function. */
#include HEADER

/* Opens the adapter and leaves it open. Gives 0 if the calls reach the library of this version. */
int USE(char* adapter) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN bad_name = DAT_CLASS_ERROR | DAT_INVALID_PARAMETER | DAT_INVALID_ARG1;
  if (dat_ia_open(NULL, 8, &evd, &ia) != bad_name) return 1;
  if (dat_ia_open(adapter, 8, &evd, &ia) != DAT_SUCCESS) return 2;
  DAT_PROVIDER_ATTR attr;
  if (dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr) != DAT_SUCCESS) return 3;
  if (attr.dapl_version_major != DAT_VERSION_MAJOR) return 4;
  /* The provider asks the registry for this handle. */
  DAT_EVD_PARAM param;
  return dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param) == DAT_SUCCESS && param.ia_handle == ia ? 0 : 5;
}
