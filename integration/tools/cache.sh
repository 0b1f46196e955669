# shellcheck shell=bash
# What the installers share. Sets $oracles, the cache, and $tools, this folder.
# shellcheck disable=SC2034
tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "${ORACLES_DIR:=$HOME/.cache/trace-oracles}"
oracles=$(cd "$ORACLES_DIR" && pwd)
export ORACLES_DIR=$oracles

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# need COMMAND WHERE_FROM
need() {
  command -v "$1" >/dev/null || die "$1 is missing: install $2"
}

# install_debian PACKAGE...: root gets them installed; anyone else is told what to ask for.
install_debian() {
  [ "$(id -u)" = 0 ] || die "some system packages are missing: sudo apt-get install $*"
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "$@"
}

# need_debian COMMAND:PACKAGE...
need_debian() {
  local pair missing=()
  for pair; do command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}"); done
  [ ${#missing[@]} = 0 ] || install_debian "${missing[@]}"
}

# once NAME VERSION FUNCTION: runs FUNCTION in an empty folder, unless it has already finished for
# this VERSION. The stamp is written last, so an interrupted install is done again.
once() (
  stamp=$oracles/stamps/$1
  mkdir -p "$oracles/stamps"
  exec 9>"$stamp.lock"
  flock 9
  [ "$(cat "$stamp" 2>/dev/null)" != "$2" ] || exit 0
  echo "installing $1 into $oracles" >&2
  scratch=$oracles/tmp.$1
  rm -rf "$stamp" "$scratch"
  mkdir "$scratch"
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" || exit
  "$3"
  echo "$2" >"$stamp"
)

# publish PATH NAME: moves a finished file or folder to its place in the cache, over any older one.
publish() {
  mkdir -p "$(dirname "$oracles/$2")"
  [ ! -d "$oracles/$2" ] || mv "$oracles/$2" "$(mktemp -d replaced.XXXXXX)"
  mv -T "$1" "$oracles/$2"
}

# digest FILE...: a VERSION for `once` that changes with the files.
digest() {
  cat "$@" | sha256sum | cut -d' ' -f1
}

# from_conda NAME PACKAGES. An environment holds its own path, so it is made in place.
from_conda() {
  local packages
  read -ra packages <<<"$2"
  need micromamba "it from https://mamba.readthedocs.io, to fetch $1 from conda-forge"
  rm -rf "${oracles:?}/$1"
  micromamba create -q -y -p "$oracles/$1" --override-channels -c conda-forge "${packages[@]}"
}

# forky_apt ARG...: apt-get on Debian's "forky" suite, which has packages that stable lacks. All its
# state, and ./archives/*.deb, stay in the current folder, so it needs no root and changes no system.
# $ALSO_SUITE names a second suite.
forky_apt() {
  local mirror apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list"
    -o Dir::Etc::SourceParts=/dev/null -o "Dir::State::Lists=$PWD/lists"
    -o Dir::State::status=/dev/null -o "Dir::Cache=$PWD" -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)")
  if [ ! -e sources.list ]; then
    need apt-get "Debian 12 or later, whose mirror has these tools"
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '\,/debian/$,p' | sed -n 1p)
    [ -n "$mirror" ] || die "apt has no Debian mirror among its sources"
    mkdir -p lists/partial archives/partial
    printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' \
      "$mirror" forky "$mirror" "${ALSO_SUITE:-forky}" | uniq >sources.list
    "${apt[@]}" update
  fi
  "${apt[@]}" "$@"
}

# cached_go PROGRAM ARG...: `go` or `gofmt` from the cache, with Debian's Go libraries.
cached_go() {
  local goroot
  goroot=$(echo "$oracles"/go/usr/lib/go-1.*)
  GOROOT=$goroot GOPATH=$oracles/go/usr/share/gocode GOCACHE=$oracles/go/cache GO111MODULE=off \
    GOFLAGS='' GOTOOLCHAIN=local CGO_ENABLED=0 "$goroot/bin/$1" "${@:2}"
}
