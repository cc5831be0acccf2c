# Set-up for the demo and the tests, on Debian 12 or Ubuntu 24.04 and later.
# Source it from the top of the checkout. Apart from system packages, it writes only under build/.
# shellcheck shell=bash

# Installs the packages that are missing, with sudo unless we are root.
install_packages() {
    local missing=() as_root=() package
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *' installed' ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Builds the package and the command into build/venv, and puts that first on the PATH.
install_qplanes() {
    install_packages build-essential ca-certificates cmake ninja-build pkg-config \
        python3-dev python3-venv libhdf5-dev hdf5-tools hdf5-filter-plugin \
        liblz4-dev libzstd-dev libxxhash-dev libjansson-dev libzip-dev
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "qplanes needs Python 3.11")'
    [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
    export PATH="$PWD/build/venv/bin:$PATH"
    echo "Building qplanes"
    pip install --quiet . "$@"
}
