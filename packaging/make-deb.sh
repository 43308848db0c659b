#!/usr/bin/env bash
# make-deb.sh ARCHIVE VERSION CONFIGURE-OPTION...: builds a Debian package in the current folder.
set -euo pipefail

if ! command -v dpkg-buildpackage >/dev/null; then
  echo "make deb: dpkg-buildpackage is missing (Debian packages dpkg-dev and debhelper)" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
source=$work/pmpiaccel-$2
tar -C "$work" -xf "$1"
cp -r "$source/packaging/debian" "$source"

# The package is maintained by whoever builds it.
maintainer="${DEBFULLNAME:-$(id -un)} <${DEBEMAIL:-$(id -un)@$(uname -n)}>"
sed -i "1a Maintainer: $maintainer" "$source/debian/control"
cat >"$source/debian/changelog" <<END
pmpiaccel ($2) unstable; urgency=medium

  * Version $2. CHANGELOG.md lists its changes.

 -- $maintainer  $(date --rfc-email --reference="$source/configure.ac")
END

options=("${@:3}")
# The make that started this script has nothing to tell the package's.
env -C "$source" -u MAKEFLAGS -u MAKELEVEL PMPIACCEL_CONFIGURE_OPTIONS="${options[*]@Q}" \
  dpkg-buildpackage --build=binary --no-sign
mv -v "$work"/pmpiaccel_*.deb .
