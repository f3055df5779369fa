#!/bin/sh
# Installs the real components that the tests and the linter need into .tools/.
# A step runs again only when what it installs has changed.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$here/../.." && pwd)/.tools
apt=$tools/apt
conda_packages="nodejs=22 mcp=1.28 golangci-lint=2.12 redis-server kubernetes-server etcd kubernetes-client kubernetes-helm goreleaser"
conformance_server=github.com/modelcontextprotocol/go-sdk/conformance/everything-server@v1.8.0

# step NAME INPUT RESULT runs install_NAME, unless RESULT was installed from the same INPUT.
step() {
	stamp=$tools/$1.stamp
	if [ -e "$3" ] && [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$2" ]; then
		return
	fi
	echo "installing the $1 tools into $tools" >&2
	rm -f "$stamp"
	"install_$1"
	echo "$2" >"$stamp"
}

install_conda() {
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not on PATH, and the test tools are installed with it." >&2
		echo "See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
		exit 1
	fi
	rm -rf "$tools/env"
	# shellcheck disable=SC2086 # one argument per package
	micromamba create --yes --quiet --prefix "$tools/env" --override-channels --channel conda-forge $conda_packages
}

install_npm() {
	cp "$here/package.json" "$here/package-lock.json" "$tools/"
	(cd "$tools" && PATH="$tools/env/bin:$PATH" npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier)
}

install_go() {
	GOWORK=off GOBIN="$tools/bin" go install "$conformance_server"
	mv "$tools/bin/everything-server" "$tools/bin/conformance-server"
}

# conda-forge's prometheus has no promtool.
install_promtool() {
	if command -v promtool >/dev/null && [ "$(command -v promtool)" != "$tools/bin/promtool" ]; then
		ln -sf "$(command -v promtool)" "$tools/bin/promtool"
		return
	fi
	if ! command -v apt-get >/dev/null; then
		echo "promtool is not on PATH, and there is no apt-get to fetch it. It comes with Prometheus." >&2
		exit 1
	fi
	rm -f "$tools/bin/promtool"
	apt_update
	# Releases after Debian 12 have it in a package of its own.
	package=prometheus
	if private_apt apt-cache show promtool 2>/dev/null | grep -q '^Package:'; then
		package=promtool
	fi
	apt_unpack "$apt/unpacked" $package
	mv "$apt/unpacked/usr/bin/promtool" "$tools/bin/"
	rm -rf "$apt"
}

# Unpacked rather than installed, so that no system service starts. The test runs a daemon of its own.
install_docker() {
	rm -rf "$tools/docker"
	apt_update
	apt_unpack "$tools/docker" docker.io containerd runc libdevmapper1.02.1
	rm -rf "$apt"
}

# Debian's Chromium needs too many libraries to be unpacked, so it is installed.
install_chromium() {
	if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
		echo "chromium is not on PATH, and the console is tested in it. Install it with your package manager." >&2
		exit 1
	fi
	apt-get -qq update
	DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium >/dev/null
}

# Package lists of its own let apt run without root.
private_apt() {
	program=$1
	shift
	"$program" -qq -o Dir::State::Lists="$apt/lists" -o Dir::Cache="$apt" "$@"
}

apt_update() {
	rm -rf "$apt"
	mkdir -p "$apt/lists/partial"
	private_apt apt-get update
}

# apt_unpack DIR PACKAGE...
apt_unpack() {
	into=$1
	shift
	(cd "$apt" && private_apt apt-get download "$@" && for deb in ./*.deb; do dpkg-deb -x "$deb" "$into"; done)
}

mkdir -p "$tools/bin"
# A conda environment holds its own absolute path, so a moved checkout needs a new one.
step conda "$tools $conda_packages" "$tools/env/bin/node"
step npm "$(cat "$here/package.json" "$here/package-lock.json" | cksum)" "$tools/node_modules"
step go "$conformance_server" "$tools/bin/conformance-server"
step promtool any "$tools/bin/promtool"
command -v chromium >/dev/null || install_chromium
# Only root can start a daemon. Elsewhere the Docker test skips.
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && ! command -v dockerd >/dev/null; then
	step docker any "$tools/docker/usr/sbin/dockerd"
fi
