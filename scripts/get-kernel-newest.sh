# SPDX-License-Identifier: MIT
# The part of get-kernel that unpacks the newest kernel of Debian 13's backports. Modules for it
# need Debian 13's compiler and C library, which are unpacked beside it and used from there.
# shellcheck shell=bash disable=SC2154 # get-kernel sets $work and $kernels

# use_own_libraries FINAL_FOLDER FOLDER...: points each program below at the unpacked C library.
use_own_libraries() {
	local libraries=$1/usr/lib/x86_64-linux-gnu program
	shift
	find "$@" -type f -perm -u+x | while read -r program; do
		if patchelf --print-interpreter "$program" >/dev/null 2>&1; then
			patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$program"
			patchelf --force-rpath --set-rpath "$libraries" "$program"
		fi
	done
}

get_newest() {
	local dir=$1 final=$kernels/newest release headers modules compiler
	apt+=(-o Dir::State::status=/dev/null)
	use_suites "$(mirror) trixie" "$(mirror) trixie-backports"
	apt+=(-t trixie-backports)

	headers=$(dependencies linux-headers-amd64 '^linux-headers-')
	release=${headers#linux-headers-}
	# shellcheck disable=SC2046 # a list of package names
	unpack "$dir" "$headers" linux-{binary,modules}-"$release" "linux-base-$release" \
		$(dependencies "$headers" '^linux-(kbuild|headers)-')
	compiler=$(grep -o 'gcc-[0-9]*$' "$dir/usr/src/$headers/.kernelvariables")
	unpack "$dir" {gcc,cpp}-"${compiler#gcc-}"-x86-64-linux-gnu libc6 libelf1t64

	modules=$dir/usr/lib/modules/$release
	mv "$modules/config" "$dir/config"
	extract_vmlinux "$modules/vmlinuz" "$dir/config" >"$dir/vmlinux"
	ln -s usr/lib "$dir/lib"
	depmod -b "$dir" "$release"
	use_own_libraries "$final" "$dir"/usr/{bin,libexec,lib/linux-kbuild-*}
	ln -s "usr/src/$headers" "$dir/kbuild"
	sed -i "s|/usr/src/|$final&|" "$dir/kbuild/Makefile"
	echo "CC = $final/usr/bin/x86_64-linux-gnu-$compiler" >>"$dir/kbuild/.kernelvariables"
	rm -f "$dir/kbuild/vmlinux"
	echo "$release" >"$dir/release"
}
