#pragma once

#include <boost/intrusive/list.hpp>

namespace dapl {

// Lists that never allocate. An element leaves its list when it is destroyed; Tag tells apart the
// hooks of an element that is on several lists.
template <class Tag = void>
using ListHook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                                  boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Element, class Tag = void>
using List = boost::intrusive::list<Element, boost::intrusive::base_hook<ListHook<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

}  // namespace dapl
