#!/usr/bin/env bash
# Installs whatever a make target lacks on Debian or Ubuntu, and says so. Silent when nothing is missing.
# Toolchains that are not on the PATH are linked into target/tools/bin, where the Makefile looks first.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly tools=$PWD/target/tools
readonly go_version=1.26
rust_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
PATH=$tools/bin:$PATH:$HOME/.cargo/bin

# Each need is PACKAGE:PROOF, where the proof is a command, a path, a header or a PHP extension of the package's.
needs=(gcc:cc libc6-dev:stdio.h pkg-config:pkg-config)
# For tests/servers.
servers=(python3:python3 curl:curl openssl:openssl redis-server:redis-server "postgresql:/usr/lib/postgresql/*/bin/postgres")
readonly purpose=${1:-}
case $purpose in
build) ;;
examples) needs+=(libhiredis-dev:hiredis/hiredis.h) ;;
test) needs+=(g++:g++ libhiredis-dev:hiredis/hiredis.h redis-server:redis-server valgrind:valgrind gdb:gdb jq:jq) ;;
php)
    needs+=(php-cli:php phpunit:phpunit composer:composer git:git "${servers[@]}" mariadb-server-core:/usr/sbin/mariadbd)
    needs+=(php-codesniffer:phpcs unzip:unzip)
    needs+=(php-curl:curl.so php-mysql:pdo_mysql.so php-pgsql:pdo_pgsql.so php-redis:redis.so)
    ;;
python) needs+=(gdb:gdb git:git libpq-dev:pg_config "${servers[@]}") ;;
dist) needs+=(jq:jq) ;;
install) needs+=(g++:g++ cmake:cmake) ;;
abi) needs+=(abigail-tools:abidiff) ;;
lint) needs+=(shellcheck:shellcheck) ;;
bench) needs+=(g++:g++ libboost-fiber-dev:boost/fiber/all.hpp) ;;
aarch64)
    needs+=(gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc g++-aarch64-linux-gnu:aarch64-linux-gnu-g++)
    # In the dynamic build of qemu-user, a forked child cannot start threads.
    needs+=(qemu-user-static:qemu-aarch64-static libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/include/stdio.h jq:jq)
    ;;
http) needs+=(php-cli:php wrk:wrk) ;;
*)
    echo "usage: $0 build|examples|test|php|python|dist|install|abi|lint|bench|http|aarch64" >&2
    exit 2
    ;;
esac
[[ $purpose != test ]] || needs+=(curl:curl nginx-light:/usr/sbin/nginx python3:python3 wrk:wrk)

say() { echo "setup: $*" >&2; }
fail() { say "$@" && exit 1; }
has() { command -v "$1" >/dev/null; }
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

provide() {
    mkdir -p "$tools/bin"
    ln -sf "$@" "$tools/bin/"
    hash -r
}

apt_refresh() {
    [[ -z ${apt_is_fresh:-} ]] || return 0
    as_root apt-get -qq update
    apt_is_fresh=yes
}

apt_install() {
    has apt-get || fail "without apt, install the equivalents of these Debian packages yourself: $*"
    ((EUID == 0)) || has sudo || fail "without sudo, run this as root first: apt-get install $*"
    say "installing with apt: $*"
    apt_refresh
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends --no-remove "$@"
}

is_present() {
    case $1 in
    *.h | *.hpp) cc -E -x c - <<<"#if !__has_include(<$1>)"$'\n#error\n#endif' &>/dev/null ;;
    *.so) php --ri "${1%.so}" &>/dev/null ;;
    /*) compgen -G "$1" >/dev/null ;;
    *) has "$1" ;;
    esac
}

ensure_packages() {
    local need missing=()
    for need; do
        is_present "${need#*:}" || missing+=("${need%%:*}")
    done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

download() {
    ensure_packages curl:curl ca-certificates:/usr/sbin/update-ca-certificates >&2
    curl --proto '=https' --fail --silent --show-error --location "$1"
}

rust_is_usable() {
    has cargo && at_least "$(rustc --version 2>/dev/null | cut -d' ' -f2)" "$rust_version"
}

# Prints the suffix of a distribution's rustc package that is new enough: "", Debian's "-web" or Ubuntu's "-1.NN".
distribution_rust() {
    local package candidate
    for package in rustc rustc-web $(apt-cache pkgnames rustc-1. | grep -E '^rustc-1\.[0-9]+$' | sort -rV); do
        candidate=$(LC_ALL=C apt-cache policy "$package" | sed -n 's/^ *Candidate: \([0-9][0-9.]*\).*/\1/p')
        if at_least "$candidate" "$rust_version"; then
            echo "${package#rustc}"
            return
        fi
    done
    return 1
}

# Ubuntu keeps each numbered toolchain in a directory of its own.
install_distribution_rust() {
    local suffix=$1
    shift
    apt_install "$@"
    [[ $suffix != -1.* ]] || provide "/usr/lib/rust$suffix/bin/"*
}

install_rust_with_rustup() {
    if ! has rustup; then
        say "installing rustup in ~/.cargo"
        download https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none
    fi
    say "installing stable Rust with rustup"
    rustup toolchain install stable --profile minimal --component clippy,rustfmt --no-self-update
    provide "$(dirname "$(rustup which --toolchain stable rustc)")/"*
}

ensure_rust() {
    local suffix
    rust_is_usable && return
    say "Rust $rust_version or later is missing"
    # A distribution's Rust would shadow rustup's, or replace an older one that other packages use.
    if has apt-get && ! has rustup && ! has rustc && apt_refresh && suffix=$(distribution_rust); then
        install_distribution_rust "$suffix" "rustc$suffix" "cargo$suffix" ca-certificates
    else
        install_rust_with_rustup
    fi
    rust_is_usable || fail "Rust $rust_version or later is still not on the PATH"
}

ensure_rust_linters() {
    local package suffix
    cargo fmt --version &>/dev/null && cargo clippy --version &>/dev/null && return
    if package=$(dpkg-query --search "$(realpath "$(command -v rustc)")" 2>/dev/null) && [[ $package == rustc* ]]; then
        suffix=${package%%:*}
        suffix=${suffix#rustc}
        install_distribution_rust "$suffix" "rustfmt$suffix" "rust$suffix-clippy"
    else
        say "installing with rustup: rustfmt clippy"
        rustup component add rustfmt clippy
    fi
}

ensure_go() {
    has go && at_least "$(go env GOVERSION)" "go$go_version" && return
    say "installing Go $go_version in target/tools/go"
    if has micromamba; then
        micromamba create --yes --quiet --prefix "$tools/go" --override-channels --channel conda-forge "go-nocgo=$go_version"
    else
        mkdir -p "$tools"
        download "https://go.dev/dl/go$go_version.3.linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').tar.gz" | tar -xz -C "$tools"
    fi
    provide "$tools/go/bin/go"
}

# Installing the package would load it into every PHP program, and turn their JIT off.
ensure_xdebug() {
    local package folder=$tools/xdebug
    if [[ -d $folder ]] || ! dpkg-query --search "$(realpath "$(command -v php)")" &>/dev/null; then return; fi
    package=php$(php -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;')-xdebug
    say "unpacking $package in target/tools/xdebug"
    mkdir -p "$folder.new"
    (cd "$folder.new" && { apt-get -qq download "$package" || { apt_refresh && apt-get -qq download "$package"; }; })
    dpkg-deb --extract "$folder.new/$package"_*.deb "$folder.new"
    mv "$folder.new" "$folder"
}

# A standard library suits only the compiler that built it, so conda-forge's comes with its own.
ensure_rust_for_aarch64() {
    local target=aarch64-unknown-linux-gnu version=1.94
    [[ -d $(rustc --print sysroot)/lib/rustlib/$target || -d $tools/rust-aarch64/lib/rustlib/$target ]] && return
    if has micromamba; then
        say "installing Rust $version for $target in target/tools/rust-aarch64"
        micromamba create --yes --quiet --no-deps --prefix "$tools/rust-aarch64" --override-channels --channel conda-forge \
            "rust=$version" "rust-std-$target=$version" "rust-std-$(uname -m)-unknown-linux-gnu=$version"
    else
        has rustup || fail "Rust's standard library for $target is missing: install rustup or micromamba"
        say "installing with rustup: $target"
        rustup target add $target
    fi
}

# `make -j` may ask for several purposes at once, and apt serves one caller at a time.
# The lock is on this file, and is held by a parent so that no server that apt starts inherits it.
[[ -n ${GORT_SETUP_LOCKED:-} ]] || GORT_SETUP_LOCKED=yes exec flock --close scripts/setup.sh scripts/setup.sh "$purpose"

ensure_packages "${needs[@]}"
ensure_rust
case $purpose in
python) python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ;;
php) ensure_xdebug ;;
lint) ensure_rust_linters ;;
bench) ensure_go ;;
aarch64) ensure_rust_for_aarch64 ;;
esac
