# shellcheck shell=bash
# What the scripts of tools/ share: installing what is missing, and building. Sourced from the root.

python=build/venv/bin/python
cores=$(nproc)

step() { printf '\n== %s\n' "$*"; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# listed FILE SCOPE: the entries of a list. For the scope "build", only those before its part for tools/check.
listed() {
  local last='$'
  if [[ $2 == build ]]; then last='/^# Only tools\/check/'; fi
  sed -n "1,${last}p" "$1" | sed -e 's/[[:space:]]*#.*//' -e '/^$/d'
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "this needs root, and there is no sudo. As root, run: $*"
  fi
}

refresh_package_lists() {
  if [[ -z ${package_lists_are_fresh:-} ]]; then as_root apt-get update -qq; fi
  package_lists_are_fresh=1
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so the equivalents of these must be installed already: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]}"
  refresh_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# pip_install PYTHON REQUIREMENT...: asks no index when all are installed.
pip_install() {
  "$1" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

# Lets PYTHON import the checkout's package.
link_package() {
  local site
  site=$("$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  realpath --relative-to="$site" src/python >"$site/gemmtune.pth"
}

# set_up SCOPE: system packages, build/venv, and CUDA from NVIDIA's wheels if there is no toolkit.
set_up() {
  local packages requirements
  mapfile -t packages < <(listed tools/packages.txt "$1")
  mapfile -t requirements < <(listed tools/requirements.txt "$1")
  install_packages "${packages[@]}"
  if ! "$python" -m pip --version >/dev/null 2>&1; then
    step "Creating build/venv"
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || die "python3 must be version 3.10 or later"
    python3 -m venv --clear build/venv
  fi
  mapfile -t -O "${#requirements[@]}" requirements < <("$python" tools/setup/cuda_wheels.py)
  pip_install "$python" "${requirements[@]}"
  link_package "$python"
}

# build FOLDER TARGET CMAKE_OPTION...
build() {
  local folder=$1 target=$2 options=("${@:3}")
  if [[ ! -f $folder/CMakeCache.txt ]]; then options+=(-G Ninja); fi
  if command -v ccache >/dev/null; then
    options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
    export CCACHE_BASEDIR=$PWD # Other checkouts, and pip's, then share the results.
  fi
  step "Building in ${folder#"$PWD"/}"
  cmake -S . -B "$folder" --log-level=WARNING -DGEMMTUNE_PYTHON="$PWD/$python" "${options[@]}" >/dev/null
  cmake --build "$folder" --target "$target" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}"
}
