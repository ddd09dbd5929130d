"""Puts the guest's web servers and bot-filter back as their packages install them."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import network
from guest import CONFIG, PROJECT, expect, sh, wait_for

NGINX_LUA = "libnginx-mod-http-lua"
NGINX_SITE = Path("/etc/nginx/sites-available/default")
PHP = "location ~ \\.php$ { include snippets/fastcgi-php.conf; fastcgi_pass unix:/run/php/php8.2-fpm.sock; }"
PACKAGED_CONFIG = Path("/run/packaged-config.toml")
# It shows the application's view of the verdict.
VERDICT_PAGE = "/verdict.php"


def is_installed(package):
    return Path(f"/var/lib/dpkg/info/{package}.list").exists()


def bot_filter():
    if not Path("/usr/bin/bot-filter").exists():
        sh("dpkg --install dist/bot-filter-*.deb", cwd=PROJECT)
    if not PACKAGED_CONFIG.exists():
        sh(f"dpkg-deb --fsys-tarfile dist/bot-filter-*.deb | tar -xO .{CONFIG} > {PACKAGED_CONFIG}", cwd=PROJECT)
    shutil.copy(PACKAGED_CONFIG, CONFIG)
    sh("rm -rf /var/lib/bot-filter /etc/bot-filter/init.json /etc/systemd/system/*.wants/bot-filter.service")


def nginx(has_lua):
    network.connect()
    sh("rm -f /etc/nginx/{conf.d,snippets}/bot-filter* /var/log/nginx/access.log*")
    if has_lua and not is_installed(NGINX_LUA):
        sh(f"apt-get install --yes {NGINX_LUA}")
    if not has_lua and is_installed(NGINX_LUA):
        sh(f"apt-get purge --yes --autoremove {NGINX_LUA}")
    sh("systemctl restart nginx")


def add_the_verdict_page():
    Path(f"/var/www/html{VERDICT_PAGE}").write_text("<?php echo $_SERVER['HTTP_X_BOT_VERDICT'] ?? 'none';")


@contextmanager
def php_in_nginx():
    add_the_verdict_page()
    site = NGINX_SITE.read_text()
    NGINX_SITE.write_text(site.replace("\n\tserver_name _;", f"\n\tserver_name _;\n{PHP}"))
    sh("systemctl start php8.2-fpm; systemctl reload nginx")
    try:
        wait_for(lambda: network.get(network.STRANGER_V6, path=VERDICT_PAGE), (200, "none"))
        yield
    finally:
        NGINX_SITE.write_text(site)
        sh("systemctl stop php8.2-fpm")


@contextmanager
def apache_in_place_of_nginx():
    network.connect()
    add_the_verdict_page()
    expect(is_installed("lua-socket:amd64"), False)
    sh("systemctl stop nginx; systemctl start apache2")
    try:
        yield
    finally:
        sh("systemctl stop apache2; systemctl start nginx")
