# shellcheck shell=bash disable=SC2154
# PostgreSQL, PgBouncer and MariaDB from Debian; MySQL from conda-forge.

mysql_home=$cache/mysql
# PostgreSQL and PgBouncer refuse to run as root.
unprivileged=(env)
((EUID != 0)) || unprivileged=(setpriv --reuid=nobody "--regid=$(id -g nobody)" --clear-groups)

hand_over() {
    ((EUID != 0)) || chown -R nobody "$1"
}

# Debian keeps the server's programs off the PATH.
postgres_program() {
    command -v "$1" || find /usr/lib/postgresql/*/bin -name "$1" 2>/dev/null | sort -V | tail -n 1
}

install_postgres() {
    [[ -n $(postgres_program postgres) ]] || need postgres postgresql
}

install_pgbouncer() {
    install_postgres
    need pgbouncer pgbouncer
}

install_mariadb() {
    need mariadbd mariadb-server
}

install_mysql() {
    [[ -x $mysql_home/bin/mysqld ]] && return
    command -v micromamba >/dev/null ||
        fail "MySQL is installed with micromamba: install that, or set TALLYFOLD_TEST_MYSQL"
    echo "downloading MySQL"
    micromamba create -q -y -r "$cache/micromamba" -p "$mysql_home" -c conda-forge mysql-server
}

configure_postgres() {
    local port home=$dir/postgres
    port=$(free_ports 1)
    mkdir -p "$home"
    cp "$dir"/certs/server.{pem,key} "$home"
    echo "$password" >"$home/password"
    hand_over "$home"
    cd "$home" || exit
    "${unprivileged[@]}" "$(postgres_program initdb)" -D data -U postgres --pwfile password \
        -A md5 -E UTF8 --locale C.UTF-8 --no-sync >log
    cat >>data/postgresql.conf <<TEXT
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 300
ssl = on
ssl_cert_file = '$home/server.pem'
ssl_key_file = '$home/server.key'
# SCRAM takes a debug build long, so only the users that tests create log in with it.
password_encryption = scram-sha-256
# Shared memory in files goes away with the folder, also after a kill.
dynamic_shared_memory_type = mmap
TEXT
    if $production; then
        printf '%s\n' 'shared_buffers = 2GB' 'max_wal_size = 8GB'
    else
        printf '%s\n' 'fsync = off' 'full_page_writes = off' 'jit = off'
    fi >>data/postgresql.conf
    script run "${unprivileged[@]}" "$(postgres_program postgres)" -D "$home/data"
    script ready "$(postgres_program pg_isready)" -h 127.0.0.1 -p "$port" -U postgres
    publish postgres "POSTGRES=postgres://postgres:$password@127.0.0.1:$port/postgres"
}

configure_pgbouncer() {
    local port home=$dir/pgbouncer
    [[ -e $dir/postgres.env ]] || fail "pgbouncer needs postgres: name that first"
    port=$(free_ports 1)
    mkdir -p "$home"
    echo "\"postgres\" \"$password\"" >"$home/users"
    cat >"$home/pgbouncer.ini" <<TEXT
[databases]
* = host=127.0.0.1 port=$(sed -n 's/^port = //p' "$dir/postgres/data/postgresql.conf")
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = md5
auth_file = $home/users
pool_mode = transaction
; Each transaction gets another server connection where there is one.
server_round_robin = 1
min_pool_size = 2
TEXT
    script "$home/run" "${unprivileged[@]}" pgbouncer "$home/pgbouncer.ini"
    script "$home/ready" bash -c ": <>/dev/tcp/127.0.0.1/$port"
    publish pgbouncer "PGBOUNCER=postgres://postgres:$password@127.0.0.1:$port/postgres"
}

configure_mariadb() {
    local home=$dir/mariadb
    mkdir -p "$home"
    mariadb-install-db --no-defaults "--datadir=$home/data" "--user=$(id -un)" --skip-test-db \
        --innodb-log-file-size=16M >"$home/log" 2>&1
    configure_mysql_family mariadb mariadbd
}

configure_mysql() {
    local home=$dir/mysql
    mkdir -p "$home"
    "$mysql_home/bin/mysqld" --no-defaults --initialize-insecure "--datadir=$home/data" \
        "--user=$(id -un)" --innodb-flush-method=nosync >"$home/log" 2>&1
    local options=(--mysqlx=off --skip-log-bin)
    $production || options+=(--innodb-flush-method=nosync)
    configure_mysql_family mysql "$mysql_home/bin/mysqld" "${options[@]}"
}

# configure_mysql_family SERVICE SERVER [OPTION...]
configure_mysql_family() {
    local service=$1 server=$2 port
    shift 2
    port=$(free_ports 1)
    cat >"$home/init.sql" <<TEXT
CREATE USER IF NOT EXISTS admin@'%' IDENTIFIED BY '$password';
GRANT ALL ON *.* TO admin@'%' WITH GRANT OPTION;
TEXT
    local tuning=(--innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0 --performance-schema=0)
    if $production; then tuning=(--innodb-buffer-pool-size=2G); fi
    script "$home/run" "$server" --no-defaults "--datadir=$home/data" "--user=$(id -un)" \
        --bind-address=127.0.0.1 "--port=$port" "--socket=$home/socket" --skip-name-resolve \
        "--init-file=$home/init.sql" --max-connections=300 "--ssl-ca=$dir/certs/ca.pem" \
        "--ssl-cert=$dir/certs/server.pem" "--ssl-key=$dir/certs/server.key" "${tuning[@]}" "$@"
    # The server greets only once it has run init.sql.
    script "$home/ready" bash -c "read -rn1 -t5 </dev/tcp/127.0.0.1/$port"
    publish "$service" "${service^^}=mysql://admin:$password@127.0.0.1:$port/mysql"
}
