// Asio's reactor has three descriptors, and no call that gives them. A forked child must close them like all
// our others, so they are read from its private members.
#pragma once

#include <array>
#include <boost/asio/detail/epoll_reactor.hpp>
#include <boost/asio/io_context.hpp>

namespace dapl {

std::array<int, 3> descriptors_of(boost::asio::detail::epoll_reactor& reactor);

// An explicit instantiation may name private members.
template <auto Epoll, auto Timer, auto Interrupter>
struct ReactorMembers {
  friend std::array<int, 3> descriptors_of(boost::asio::detail::epoll_reactor& reactor) {
    return {reactor.*Epoll, reactor.*Timer, (reactor.*Interrupter).read_descriptor()};
  }
};
template struct ReactorMembers<&boost::asio::detail::epoll_reactor::epoll_fd_,
                               &boost::asio::detail::epoll_reactor::timer_fd_,
                               &boost::asio::detail::epoll_reactor::interrupter_>;

}  // namespace dapl
