# shellcheck shell=bash disable=SC2154
# What the services share. A server is a folder with two scripts, `run` and `ready`.

fail() {
    echo "tests/services: $*" >&2
    exit 1
}

# need COMMAND DEBIAN_PACKAGE
need() {
    command -v "$1" >/dev/null && return
    command -v apt-get >/dev/null || fail "$1 is missing: install it (Debian calls it $2)"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    echo "installing $2"
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "$2" >/dev/null
}

# free_ports N. They lie below the range of outgoing connections, so that none of those takes a
# server's port while it restarts.
free_ports() {
    python3 - "$1" <<'PYTHON'
import contextlib, random, socket, sys

held = []
while len(held) < int(sys.argv[1]):
    with contextlib.suppress(OSError):
        held.append(socket.create_server(("127.0.0.1", random.randrange(10000, 32000))))
print(*(server.getsockname()[1] for server in held))
PYTHON
}

# script FILE COMMAND...
script() {
    local file=$1
    shift
    printf '#!/usr/bin/env bash\nexec%s\n' "$(printf ' %q' "$@")" >"$file"
    chmod +x "$file"
}

# publish SERVICE NAME=VALUE..., as the last step of setting a service up.
publish() {
    local service=$1 pair
    shift
    for pair in "$@"; do
        echo "export TALLYFOLD_TEST_${pair%%=*}='${pair#*=}'"
    done >"$dir/$service.env"
}

# A process id may have been reused since it was written; the server's log as its output may not.
running() {
    [[ -s $1/pid && /proc/$(<"$1/pid")/fd/2 -ef $1/log ]]
}

launch() {
    local server=$1 deadline=$((SECONDS + 180))
    if ! running "$server"; then
        # MySQL takes a killed server for a running one until it is reaped.
        rm -f "$server/socket.lock"
        # Job control gives the server a process group of its own, which `stop` ends as one.
        (
            set -m
            "$server/run" </dev/null >>"$server/log" 2>&1 &
            echo $! >"$server/pid"
        )
    fi
    until sleep 0.2 && "$server/ready" &>/dev/null; do
        if ! running "$server" || ((SECONDS > deadline)); then
            tail -n 30 "$server/log" >&2
            fail "${server##*/} did not start: see $server/log"
        fi
    done
}

make_certificates() {
    # Servers that join others share their authority.
    if [[ -n ${TALLYFOLD_TEST_CERTS:-} ]]; then
        cp -R "$TALLYFOLD_TEST_CERTS" "$dir/certs"
        return
    fi
    mkdir "$dir/certs"
    (
        cd "$dir/certs" || exit
        local name new=(openssl req -x509 -newkey rsa:2048 -nodes -days 365)
        "${new[@]}" -subj /CN=test-ca -keyout ca.key -out ca.pem
        for name in server client; do
            "${new[@]}" -subj "/CN=$name" -CA ca.pem -CAkey ca.key \
                -addext basicConstraints=CA:FALSE \
                -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
                -keyout "$name.key" -out "$name.pem"
        done
    ) 2>"$dir/certs/log"
}
