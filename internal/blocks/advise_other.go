//go:build !unix

package blocks

func adviseRandom([]byte) {}

// WillNeed does nothing here: the system reads around each page fault by itself.
func WillNeed([]byte) {}

func waitedForDisk() bool { return false }
