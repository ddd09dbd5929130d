# tar overwrites what it finds, so the operator's own file must not be among these.
mv etc/bot-filter/config.toml{,.example}
tar --owner=0 --group=0 --sort=name -czf "$PACKAGE" etc usr
