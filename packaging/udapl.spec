# Build with `rpmbuild -tb udapl-VERSION.tar.gz`, from the archive that `meson dist` makes.
# It calls Meson without any distribution's macros, so that RHEL's, SUSE's and Debian's rpm all read it.

# One step after the last releases of the packages that these stand in for.
%global dapl_version 2.1.10.1
%global compat_dapl_version 1:1.2.19.1

Name:           udapl
Version:        0.3.0
Release:        1%{?dist}
Summary:        uDAPL library for InfiniBand, RoCE, iWARP, shared memory and TCP
License:        BSD-2-Clause
Source0:        udapl-%{version}.tar.gz

BuildRequires:  boost-devel >= 1.74
BuildRequires:  gcc-c++
%if !0%{?suse_version}
BuildRequires:  libstdc++-static
%endif
BuildRequires:  meson >= 0.61
BuildRequires:  pkgconfig(CLI11)
BuildRequires:  pkgconfig(fmt)
BuildRequires:  pkgconfig(gtest)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(nlohmann_json)
BuildRequires:  python3 >= 3.7

Provides:       dapl = %{dapl_version}
Provides:       dapl%{?_isa} = %{dapl_version}
Obsoletes:      dapl < 2.2

%description
uDAPL is a transport-independent interface to remote direct memory access.
This package has the DAT 2.0 registry, its four providers and dat.conf.
It stands in for dapl: programs built against that run unchanged.

%package compat
Summary:        DAT 1.2 interface of udapl
Requires:       udapl%{?_isa} = %{version}-%{release}
Provides:       compat-dapl = %{compat_dapl_version}
Provides:       compat-dapl%{?_isa} = %{compat_dapl_version}
Obsoletes:      compat-dapl < 1:1.3

%description compat
libdat.so.1, for programs built for DAT 1.2. It stands in for compat-dapl.

%package devel
Summary:        Development files of udapl
Requires:       udapl%{?_isa} = %{version}-%{release}
Requires:       udapl-compat%{?_isa} = %{version}-%{release}
Provides:       dapl-devel = %{dapl_version}
Provides:       dapl-devel%{?_isa} = %{dapl_version}
Provides:       compat-dapl-devel = %{compat_dapl_version}
Obsoletes:      dapl-devel < 2.2
Obsoletes:      compat-dapl-devel < 1:1.3

%description devel
The headers of DAT 2.0 and 1.2, their manual pages, and the files for
pkg-config and CMake. It stands in for dapl-devel and compat-dapl-devel.

%package utils
Summary:        Diagnosis and benchmark tools of udapl
Requires:       udapl%{?_isa} = %{version}-%{release}

%description utils
datinfo tells which adapters are usable and why the others are not, and
datperf measures latency and bandwidth.

%package conformance
Summary:        Conformance suite of udapl
Requires:       udapl%{?_isa} = %{version}-%{release}

%description conformance
datconform tests an adapter against the rules of the DAT interface, and ends
with a report of the device, its driver and the results.

%prep
%setup -q

%build
export CFLAGS="%{optflags}" CXXFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
meson setup build-rpm --buildtype=plain --prefix=%{_prefix} --libdir=%{_libdir} --sysconfdir=%{_sysconfdir} \
    --mandir=%{_mandir} -Dunity=on -Dunity_size=100 -Dverbs=enabled -Dtests=disabled -Dconformance=true
ninja -C build-rpm %{?_smp_mflags}

%install
meson install -C build-rpm --no-rebuild --destdir %{buildroot}
# Where Red Hat's dapl had it. The registry reads a site's /etc/dat.conf first.
mkdir %{buildroot}%{_sysconfdir}/rdma
mv %{buildroot}%{_sysconfdir}/dat.conf.example %{buildroot}%{_sysconfdir}/rdma/dat.conf

# Removing an old package renames an edited dat.conf that is at a path other than ours. These put it back.
%triggerpostun -p <lua> -- dapl
local path = "%{_sysconfdir}/dat.conf"
if not posix.stat(path) then os.rename(path .. ".rpmsave", path) end

%triggerpostun compat -p <lua> -- compat-dapl
local path = "%{_sysconfdir}/rdma/compat-dapl/dat.conf"
if not posix.stat(path) then os.rename(path .. ".rpmsave", path) end

%files
%license LICENSE
%doc README.md CHANGELOG.md CONTRIBUTING.md docs
%dir %{_sysconfdir}/rdma
%config(noreplace) %{_sysconfdir}/rdma/dat.conf
%{_libdir}/libdapl*.so.*
%{_libdir}/libdat2.so.*
# Intel MPI 4 loads the registry by this name.
%{_libdir}/libdat2.so
%{_mandir}/man5/*
%{_datadir}/modulefiles/udapl
%{_datadir}/udapl

%files compat
%{_libdir}/libdat.so.*
# Intel MPI 3 and HP-MPI load it by this name.
%{_libdir}/libdat.so

%files devel
%{_includedir}/dat
%{_includedir}/dat2
%{_libdir}/libdapl*.so
%{_libdir}/cmake/dat
%{_libdir}/cmake/dat2
%{_libdir}/pkgconfig/*.pc
%{_mandir}/man3/*
%{_mandir}/man7/*

%files utils
%{_bindir}/datinfo
%{_bindir}/datperf
%{_mandir}/man1/datinfo.1*
%{_mandir}/man1/datperf.1*

%files conformance
%{_bindir}/datconform
%{_libdir}/udapl
%{_mandir}/man1/datconform.1*
