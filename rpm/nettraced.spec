# For Fedora, and for RHEL 9 and later with CodeReady Builder and EPEL. scripts/build-rpm builds it.
# It uses none of systemd's macros, so that any distribution's rpmbuild makes the same scriptlets.

%bcond_without check

# The unit tests replace functions with the linker's --wrap, which link-time optimisation defeats.
%global _lto_cflags %{nil}

Name:           nettraced
Version:        0.2.0
Release:        1%{?dist}
Summary:        Always-on flight recorder for .NET processes
# The second is that of libiberty's C++ demangler, which is linked statically.
License:        MIT AND GPL-2.0-or-later WITH GCC-exception-2.0
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  binutils-devel
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(expat)
BuildRequires:  pkgconfig(inih)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libbpf) >= 0.5
BuildRequires:  pkgconfig(libcurl) >= 7.75
BuildRequires:  pkgconfig(libdw) >= 0.186
BuildRequires:  pkgconfig(libmd)
BuildRequires:  pkgconfig(libmicrohttpd) >= 0.9.71
BuildRequires:  pkgconfig(libseccomp) >= 2.5
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libuv) >= 1.42
BuildRequires:  pkgconfig(libxxhash) >= 0.8
BuildRequires:  pkgconfig(libzstd) >= 1.4
BuildRequires:  pkgconfig(zlib)
%if %{with check}
BuildRequires:  pkgconfig(cunit)
%endif
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd

%description
The nettraced daemon records the CPU profile, garbage collections, exceptions,
lock waits and own events of every .NET process on a host, containers included,
into rotating NetTrace files. Applications need no change.

The package also holds nettrace, which steers the daemon and reads, reports on
and converts traces, and a service that ships them off the host. None of them
needs .NET installed.

%prep
%autosetup

%build
%configure
%make_build

%install
%make_install

%check
%if %{with check}
%make_build check VERBOSE=1
%endif

# No file belongs to the users, so they are not needed before this. The shipper is left out of the
# presets, since it has nothing to do until it is given a destination.
%post
systemd-sysusers nettraced.conf nettrace-ship.conf || :
if [ "$1" -eq 1 ]; then
    systemctl --no-reload preset nettraced.service nettraced.socket || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" -eq 0 ]; then
    systemctl --no-reload disable nettraced.socket nettraced.service nettrace-ship.service || :
    if [ -d /run/systemd/system ]; then
        systemctl stop nettraced.socket nettraced.service nettrace-ship.service || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart nettraced.service nettrace-ship.service || :
    fi
fi

%files
%license LICENSE
%doc %{_datadir}/doc/%{name}/
%dir %{_sysconfdir}/%{name}
%dir %{_sysconfdir}/%{name}/conf.d
%config(noreplace) %{_sysconfdir}/%{name}/nettraced.conf
%{_bindir}/nettrace
%{_bindir}/nettrace-ship
%{_bindir}/nettraced
%{_prefix}/lib/systemd/system/nettrace-ship.service
%{_prefix}/lib/systemd/system/nettraced.service
%{_prefix}/lib/systemd/system/nettraced.socket
%{_prefix}/lib/sysusers.d/nettrace-ship.conf
%{_prefix}/lib/sysusers.d/nettraced.conf
%{_datadir}/%{name}/
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/nettrace
%{_datadir}/bash-completion/completions/nettraced
%{_mandir}/man1/nettrace.1*
%{_mandir}/man5/nettraced.conf.5*
%{_mandir}/man8/nettrace-ship.8*
%{_mandir}/man8/nettraced.8*

%changelog
* Thu Dec 31 2026 Nettraced maintainers <maintainers@users.noreply.nettraced.example> - 0.2.0-1
- Initial package.
