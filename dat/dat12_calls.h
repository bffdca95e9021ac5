// What libdat2 exports for libdat.so.1 and datinfo alone, at the symbol version UDAPL_PRIVATE.
//
// They are dat_ia_openv and dat_registry_list_providers on behalf of a 1.2 program. The public calls cannot
// serve: a 1.2 program that reaches them directly would go on to pass structures of the wrong layout.
#pragma once

#include <dat2/udat.h>

extern "C" {
decltype(dat_ia_openv) udapl_dat12_open;
decltype(dat_registry_list_providers) udapl_dat12_list;
}
