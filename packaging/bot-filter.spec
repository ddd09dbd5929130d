# `cargo xtask package` builds this from a finished binary, which must stay as it is.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w1.xzdio

Name: bot-filter
Version: %{package_version}
Release: 1
Summary: Drops scrapers in the Linux kernel, and lets real web crawlers through
License: MIT OR Apache-2.0
Requires: ca-certificates

%description
Shows the scrapers in an access log, tries a rule on that log, and enforces it
with XDP. It verifies Googlebot and other crawlers, so no rule hits them, and
tells a web server whether a crawler's claim is true.

%install
mkdir -p %{buildroot}
cp -a "%{package_files}/." %{buildroot}

%files
%dir /etc/bot-filter
%config(noreplace) /etc/bot-filter/config.toml
/usr/bin/bot-filter
/usr/lib/systemd/system/bot-filter.service
/usr/share/bot-filter
/usr/share/bash-completion/completions/bot-filter
/usr/share/fish/vendor_completions.d/bot-filter.fish
/usr/share/zsh/site-functions/_bot-filter
%doc /usr/share/doc/bot-filter
%doc /usr/share/man/man1/bot-filter.1.gz

%post
# A first install starts nothing. An upgrade restarts a running daemon, and its filter never leaves.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart bot-filter.service || echo "bot-filter did not restart: see journalctl -u bot-filter" >&2
fi

%preun
# The argument is the number of versions that will be left, so it is 1 in an upgrade.
if [ "$1" = 0 ]; then
    if [ -d /run/systemd/system ]; then
        # If it fails, the web server keeps a snippet that lets every request pass.
        /usr/bin/bot-filter init --undo --for-removal || true
        systemctl disable --now bot-filter.service
    fi
    # It fails in a container that could never have attached anything.
    /usr/bin/bot-filter detach || true
fi

%postun
if [ "$1" = 0 ]; then
    rm -rf /run/bot-filter
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
fi
