//go:build !linux

package blocks

// FitsMemory reports whether the page cache can be expected to hold this many bytes.
func FitsMemory(size int) bool { return size <= 4<<30 }
