# Builds a Debian 12 guest in the current folder: disk.img, vmlinuz and initrd.img.
# Arguments: the address of a Debian mirror.
# Any change to this file builds the guest again, so it holds only what is slow to do at each boot.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
trap 'rm -rf --one-file-system root' EXIT

packages=(
    linux-image-cloud-amd64 systemd-sysv dbus udev kmod sudo procps iproute2 ca-certificates
    nginx php-fpm apache2 libapache2-mod-php logrotate python3 dnsmasq-base openssl curl rpm
    podman docker-compose crun netavark iptables
)
# A stock web server lacks these, so they are only on offer, in a repository on the guest's disk.
offer='mkdir -p "$1/srv/packages/partial" && chroot "$1" apt-get install --yes --download-only \
    --no-install-recommends -o Dir::Cache::Archives=/srv/packages libnginx-mod-http-lua lua-socket'
mmdebstrap --variant=apt --dpkgopt=force-unsafe-io --include="${packages[*]}" --customize-hook="$offer" \
    bookworm root "$1"

rm -f root/etc/hostname root/etc/resolv.conf
echo guest > root/etc/hostname
echo '127.0.0.1 localhost guest' > root/etc/hosts
echo 'nameserver 127.0.0.1' > root/etc/resolv.conf
printf '%s\n' '/dev/vda / ext4 defaults 0 0' '/dev/vdb /project ext4 ro 0 0' > root/etc/fstab
# The guest has no way out, so it needs no mirror.
rm -rf root/etc/apt/sources.list root/var/lib/apt/lists/*_* root/var/cache/apt/archives/*.deb
for file in root/srv/packages/*.deb; do
    dpkg-deb --field "$file"
    echo "Filename: ./${file##*/}"
    echo "Size: $(stat --format %s "$file")"
    printf 'SHA256: %s\n\n' "$(sha256sum < "$file" | cut -d ' ' -f 1)"
done > root/srv/packages/Packages
echo 'deb [trusted=yes] file:/srv/packages ./' > root/etc/apt/sources.list
chroot root apt-get update
mkdir root/project
chroot root useradd --create-home admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' > root/etc/sudoers.d/admin

cat > root/etc/systemd/system/checks.service <<UNIT
[Unit]
After=multi-user.target
FailureAction=poweroff-force

[Service]
ExecStart=/usr/bin/python3 -B -u /project/tests/host/main.py
StandardOutput=file:/dev/ttyS1
StandardError=inherit

[Install]
WantedBy=multi-user.target
UNIT
chroot root systemctl enable checks.service
chroot root systemctl mask serial-getty@ttyS0.service getty.target timers.target e2scrub_reap.service \
    podman-auto-update.service podman-restart.service
chroot root systemctl disable podman.service podman.socket apache2.service php8.2-fpm.service

cp root/boot/vmlinuz-* vmlinuz
cp root/boot/initrd.img-* initrd.img
mke2fs -q -t ext4 -d root disk.img 4G
chmod a+r vmlinuz initrd.img disk.img
