package blocks

import "golang.org/x/sys/unix"

// FitsMemory reports whether the page cache can be expected to hold this many bytes.
func FitsMemory(size int) bool {
	var info unix.Sysinfo_t
	return unix.Sysinfo(&info) == nil && uint64(size) <= info.Totalram*uint64(info.Unit)/2
}
