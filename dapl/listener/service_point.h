// The three kinds of listener. They differ in how they are named, and in which endpoint a request gets.
#pragma once

#include <memory>

#include "dapl/endpoint/endpoint.h"
#include "dapl/endpoint/peer.h"

namespace dapl {

class ServicePoint : public Object, private ListenerEvents {
 public:
  ~ServicePoint() override;

  // Makes the request an event for the consumer. If it cannot, or throws, `request` is untouched.
  bool admit(PendingRequest& request);

 protected:
  ServicePoint(Adapter& adapter, DAT_HANDLE_TYPE type, void* self, DAT_EVD_HANDLE evd);

  // False if the qualifier is taken.
  bool listen(DAT_CONN_QUAL qualifier);
  DAT_CONN_QUAL qualifier() const { return qualifier_; }
  DAT_EVD_HANDLE evd() const { return evd_.handle(); }

 private:
  virtual bool open() const { return true; }
  // The endpoint that the next request is tied to, if any.
  virtual Endpoint* claim_endpoint() { return nullptr; }
  void requested(IncomingRequest request) noexcept override;

  Use<Evd> evd_;
  DAT_CONN_QUAL qualifier_ = 0;
  std::unique_ptr<Listener> listener_;
};

// A public service point (PSP).
class Psp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_PSP;

  static void create(Adapter& adapter, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                     DAT_PSP_HANDLE* handle);
  static void create_any(Adapter& adapter, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                         DAT_PSP_HANDLE* handle);
  void query(DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* parameters);
  void free();

 private:
  Psp(Adapter& adapter, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags);
  Endpoint* claim_endpoint() override;

  const DAT_PSP_FLAGS flags_;
};

// A reserved service point (RSP): good for one request, on one endpoint.
class Rsp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_RSP;

  static void create(Adapter& adapter, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE endpoint, DAT_EVD_HANDLE evd,
                     DAT_RSP_HANDLE* handle);
  ~Rsp() override;
  void query(DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* parameters);
  void free();

 private:
  Rsp(Adapter& adapter, DAT_EVD_HANDLE evd, DAT_EP_HANDLE endpoint);
  bool open() const override { return reserved_ != nullptr; }
  Endpoint* claim_endpoint() override;

  DAT_EP_HANDLE endpoint_handle_;
  Endpoint* reserved_ = nullptr;  // until a request takes it
};

// A common service point (CSP), named by a socket address whose port serves as the qualifier.
class Csp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_CSP;

  static void create(Adapter& adapter, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                     DAT_CSP_HANDLE* handle);
  void query(DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* parameters);
  void free() { delete this; }

 private:
  Csp(Adapter& adapter, DAT_EVD_HANDLE evd, const DAT_COMM& comm, const Address& address);

  DAT_COMM comm_;
  Address address_;
};

}  // namespace dapl
