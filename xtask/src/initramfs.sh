# Packs a guest that runs the tests in $TESTS and powers off.
# Arguments: an unpacked kernel, bot-filter, the test suite, xdp-filter's object, and other programs.
set -euo pipefail
kernel=$1 binary=$2 suite=$3 peer=$4
shift 4

cp "$kernel"/boot/vmlinuz-* vmlinuz
mkdir -p root/{bin,sbin,dev,etc,proc,sys,tmp,tools,lib/modules}
cp "$(command -v busybox)" root/bin/
cp "$binary" root/tools/bot-filter
cp "$suite" root/tools/suite
cp "$@" root/tools/
ln -s bash root/tools/sh
{ ldd root/tools/* root/bin/busybox || true; } 2>/dev/null | grep -v ':$' | grep -o '/[^ ]*' | sort -u | xargs cp --parents -L -t root "$peer" /etc/ssl/certs/ca-certificates.crt

modules=$(find "$kernel" -type d -path '*/lib/modules/*' -prune)
(cd "$modules/.." && find . -regextype egrep -regex '.*/(veth|tun|cls_bpf|sch_ingress|nf_tables|nfnetlink|libcrc32c|crc32c[-_a-z]*)\.ko.*' |
    xargs cp --parents -t "$OLDPWD/root/lib/modules")
find root/lib/modules -name '*.xz' -exec xz -d {} +

cat > root/init <<INIT
#!/bin/busybox sh
/bin/busybox --install -s /bin
ln -s /bin/modprobe /sbin/modprobe
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
depmod; modprobe -a veth tun cls_bpf sch_ingress crc32c_generic nf_tables
echo "Booted Linux \$(uname -r)"
PATH=/tools:/bin LAB_BINARY=/tools/bot-filter /tools/suite --include-ignored --color never --test-threads 2 $TESTS
poweroff -f
INIT
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) > initramfs
