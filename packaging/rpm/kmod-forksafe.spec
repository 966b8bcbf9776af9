# SPDX-License-Identifier: MIT
# For packaging/build-module, which defines kernel, module_version and run_depmod, and has put
# the files in the source directory.

# Stripping would cut off the signature.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name:           kmod-forksafe-%{kernel}
Version:        %{module_version}
Release:        1
Summary:        The forksafe kernel module, built for Linux %{kernel}
License:        GPL-2.0-only
AutoReqProv:    no
Provides:       forksafe-modules = %{version}
Conflicts:      forksafe-dkms
Recommends:     forksafe-tools
Requires(post): kmod
Requires(postun): kmod

%description
This package has the forksafe module for one kernel, and loads it at boot.
It needs no compiler.

%install
mkdir -p %{buildroot}
cp -a %{_sourcedir}/stage/. %{buildroot}
install -Dm644 -t %{buildroot}/usr/share/licenses/%{name} %{_sourcedir}/GPL-2.0-only.txt

%post
%{run_depmod}

%postun
%{run_depmod}

%files
%license /usr/share/licenses/%{name}
/lib/modules/%{kernel}/extra/forksafe.ko
/usr/lib/modules-load.d/forksafe-%{kernel}.conf
