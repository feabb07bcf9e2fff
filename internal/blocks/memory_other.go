//go:build !linux

package blocks

// memory is a guess at the bytes that this process and its share of the page cache may take.
func memory() int { return 6 << 30 }
